// Command protodeps prints the .proto files that ours import, from the descriptors in the Go
// modules we link. Generation then needs no schema registry, and cannot disagree with go.mod.
package main

import (
	"log"
	"os"
	"strings"

	_ "cloud.google.com/go/container/apiv1/containerpb"
	_ "cloud.google.com/go/gkemulticloud/apiv1/gkemulticloudpb"
	_ "cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/jhump/protoreflect/v2/protoprint"
	_ "google.golang.org/genproto/googleapis/api/annotations"
	_ "google.golang.org/genproto/googleapis/type/date"
	_ "google.golang.org/genproto/googleapis/type/timeofday"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: protodeps OUTPUT_FOLDER")
	}
	var imports []protoreflect.FileDescriptor
	for file := range protoregistry.GlobalFiles.RangeFiles {
		// buf has the well-known types built in.
		if !strings.HasPrefix(file.Path(), "google/protobuf/") {
			imports = append(imports, file)
		}
	}
	if err := new(protoprint.Printer).PrintProtosToFileSystem(imports, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
