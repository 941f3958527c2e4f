// Package rpc holds every conversion to and from protobuf, one file for each topic, and the codes of failed calls.
package rpc

// MaxMessage is the limit of a gRPC message, either way.
const MaxMessage = 16 << 20

// errTooLarge is a reply past MaxMessage.
var errTooLarge = Errorf(CodeTooLarge, "the reply is larger than the limit of 16 MiB; narrow a scan with -p")
