// Package mailbox hands the latest value from one goroutine to another, without ever blocking the sender.
package mailbox

// Box holds at most one value. Receive from it as from any channel.
type Box[T any] chan T

// New returns an empty Box.
func New[T any]() Box[T] { return make(Box[T], 1) }

// Put replaces whatever has not been taken yet.
func (b Box[T]) Put(value T) {
	for {
		select {
		case b <- value:
			return
		default:
		}
		select {
		case <-b:
		default:
		}
	}
}
