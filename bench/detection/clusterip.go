package detection

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/bench/rig"
	tc "github.com/admissionwebhookexporter/admission-webhook-exporter/internal/testcluster"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/testcluster/process"
)

// readyEndpoints reads from the cluster the pod addresses behind a Service's webhook port.
func (r *run) readyEndpoints(s *tc.Service) ([]string, error) {
	service, err := r.Cluster.Client.CoreV1().Services(s.Namespace).Get(r.ctx, s.Name, metav1.GetOptions{})
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	list, err := r.Cluster.Client.DiscoveryV1().EndpointSlices(s.Namespace).List(r.ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + s.Name})
	if err != nil {
		return nil, err
	}
	number, ports := *s.ClientConfig("/").Service.Port, service.Spec.Ports
	name := ports[slices.IndexFunc(ports, func(p corev1.ServicePort) bool { return p.Port == number })].Name
	var ready []string
	for _, slice := range list.Items {
		port := slice.Ports[slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool { return *p.Name == name })]
		for _, endpoint := range slice.Endpoints {
			if *endpoint.Conditions.Ready {
				ready = append(ready, net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(int(*port.Port))))
			}
		}
	}
	return ready, nil
}

// serveClusterIP does kube-proxy's job: it returns a loopback address that leads each connection to a random ready pod.
func (r *run) serveClusterIP(s *tc.Service) string {
	listener, err := process.Listen()
	rig.Check(r.T, err, "listening for "+s.Host())
	r.T.Cleanup(func() { listener.Close() })
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer caller.Close()
				if err := r.forward(caller, s); err != nil && r.ctx.Err() == nil {
					log.Printf("routing a connection to %s: %v", s.Host(), err)
				}
			}()
		}
	}()
	return listener.Addr().String()
}

// forward goes through the proxy of direct probes, so that a NetworkPolicy treats both monitors alike.
// It returns no error for a staged fault.
func (r *run) forward(caller net.Conn, s *tc.Service) error {
	ready, err := r.readyEndpoints(s)
	if len(ready) == 0 {
		return err
	}
	proxy, err := net.Dial("tcp", strings.TrimPrefix(r.Cluster.Direct.URL(), "http://"))
	if err != nil {
		return err
	}
	defer proxy.Close()
	fmt.Fprintf(proxy, "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", ready[rand.N(len(ready))])
	go func() {
		_, _ = io.Copy(proxy, caller)
		proxy.Close()
	}()
	answers := bufio.NewReader(proxy)
	//nolint:bodyclose // The body is the tunnel, which closes with proxy.
	if response, err := http.ReadResponse(answers, nil); err == nil && response.StatusCode == http.StatusOK {
		_, _ = io.Copy(caller, answers)
	}
	return nil
}
