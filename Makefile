SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := build

NAME := admission-webhook-exporter
BIN := $(CURDIR)/.bin

include $(wildcard mixin/*.mk deploy/*.mk bench/*.mk)

.PHONY: build demo test lint

build:
	go build -o bin/$(NAME) ./cmd/$(NAME)

$(BIN)/golangci-lint: tools/go.mod
	go -C tools build -o $@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint

lint: $(BIN)/golangci-lint
	go vet -tags bench ./...
	$(BIN)/golangci-lint run
