#!/bin/sh
# Prints the path of a Chromium for the browser tests: $CHROMIUM, else one on PATH, else Debian's
# package, which it installs if it can without asking for a password. Exits 1 if there is none.
set -eu

if [ -n "${CHROMIUM:-}" ]; then
	command -v "$CHROMIUM" && exit
	echo "CHROMIUM is set to $CHROMIUM, which is not a program" >&2
	exit 2
fi

for name in chromium google-chrome google-chrome-stable chromium-browser \
	"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
	command -v "$name" && exit
done

as_root() {
	if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo -n "$@"; fi
}

if command -v apt-get >/dev/null && as_root true 2>/dev/null; then
	echo "Installing the chromium package" >&2
	as_root apt-get update -qq >&2 &&
		as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends chromium fonts-dejavu-core >&2 &&
		command -v chromium && exit
fi

echo "No Chromium found: install it, or set CHROMIUM to its path" >&2
exit 1
