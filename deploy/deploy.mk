VERSION ?= $(shell sed -n 's/^appVersion: "\(.*\)"/\1/p' deploy/helm/$(NAME)/Chart.yaml)
REVISION ?= $(shell git rev-parse HEAD 2>/dev/null || echo unknown)
BRANCH ?= $(shell git rev-parse --abbrev-ref HEAD 2>/dev/null || echo unknown)
# The commit's date, so that one commit always builds the same binary.
BUILD_DATE ?= $(shell TZ=UTC git log -1 --format=%cd --date=format-local:%Y%m%d-%H:%M:%S 2>/dev/null || echo unknown)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist

DOCKER ?= docker
IMAGE ?= $(NAME)
# More flags for `docker build`, such as --platform, --push or --build-arg.
IMAGE_FLAGS ?=

.PHONY: deploy dist image

# Renders the plain manifests and refreshes the chart's copy of the mixin. It touches no cluster.
deploy:
	deploy/render.sh

dist:
	VERSION='$(VERSION)' REVISION='$(REVISION)' BRANCH='$(BRANCH)' BUILD_DATE='$(BUILD_DATE)' \
		PLATFORMS='$(PLATFORMS)' DIST='$(DIST)' scripts/dist.sh

image:
	$(DOCKER) build --tag '$(IMAGE):$(VERSION)' \
		--build-arg VERSION='$(VERSION)' --build-arg REVISION='$(REVISION)' \
		--build-arg BRANCH='$(BRANCH)' --build-arg BUILD_DATE='$(BUILD_DATE)' $(IMAGE_FLAGS) .
