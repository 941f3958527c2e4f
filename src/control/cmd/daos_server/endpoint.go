package main

import "github.com/railyard-hpc/railyard/src/control/internal/nettest/endpoint"

func init() { endpoint.RunIfAsked() }
