package apiserver

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
)

// protobufMagic starts every object in Kubernetes' protobuf encoding.
const protobufMagic = "k8s\x00"

// codec is the media type of a reply.
type codec string

const (
	asJSON     = codec(runtime.ContentTypeJSON)
	asProtobuf = codec(runtime.ContentTypeProtobuf)
)

type (
	marshaler   interface{ Marshal() ([]byte, error) }
	unmarshaler interface{ Unmarshal([]byte) error }
	// typedValue is anything with an apiVersion and a kind.
	typedValue interface{ GetObjectKind() schema.ObjectKind }
)

// negotiate picks the first plain form that the caller accepts. Custom resources have only JSON.
func negotiate(accept string, r *Resource) codec {
	for offer := range strings.SplitSeq(accept, ",") {
		switch offer := codec(strings.TrimSpace(offer)); {
		case offer == asJSON, offer == asProtobuf && !r.custom():
			return offer
		}
	}
	return asJSON
}

func (c codec) encode(value typedValue) ([]byte, error) {
	message, ok := value.(marshaler)
	if c == asJSON || !ok {
		return json.Marshal(value)
	}
	raw, err := message.Marshal()
	if err != nil {
		return nil, err
	}
	envelope := runtime.Unknown{Raw: raw}
	envelope.APIVersion, envelope.Kind = value.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	wrapped, err := envelope.Marshal()
	return append([]byte(protobufMagic), wrapped...), err
}

func (c codec) encodeEvent(kind watch.EventType, value typedValue) ([]byte, error) {
	raw, err := c.encode(value)
	if err != nil {
		return nil, err
	}
	if c == asJSON {
		return fmt.Appendf(nil, `{"type":%q,"object":%s}`+"\n", kind, raw), nil
	}
	frame, err := (&metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Raw: raw}}).Marshal()
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...), err
}

func (c codec) write(w http.ResponseWriter, code int, value typedValue) {
	body, err := c.encode(value)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", string(c))
	w.WriteHeader(code)
	_, _ = w.Write(body) // The caller may have gone.
}

func decode(body []byte, into any) error {
	var err error
	if wrapped, ok := bytes.CutPrefix(body, []byte(protobufMagic)); !ok {
		err = json.Unmarshal(body, into)
	} else if message, ok := into.(unmarshaler); ok {
		var envelope runtime.Unknown
		err = envelope.Unmarshal(wrapped)
		if err == nil {
			err = message.Unmarshal(envelope.Raw)
		}
	} else {
		return unsupportedMediaType(string(asProtobuf))
	}
	if err != nil {
		return apierrors.NewBadRequest("the body of the request cannot be decoded: " + err.Error())
	}
	return nil
}

func unsupportedMediaType(mediaType string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: http.StatusUnsupportedMediaType,
		Reason: metav1.StatusReasonUnsupportedMediaType, Message: "the body of the request was in an unknown format: " + mediaType}}
}

// Decode reads an object of any served kind from JSON. If it needs a namespace and names none, it
// is put in the one given.
func Decode(body []byte, namespace string) (Object, error) {
	var header metav1.TypeMeta
	if err := decode(body, &header); err != nil {
		return nil, err
	}
	r := findResource(func(r *Resource) bool { return r.GroupVersionKind == header.GroupVersionKind() })
	if r == nil {
		return nil, fmt.Errorf("the emulator does not serve kind %q in apiVersion %q", header.Kind, header.APIVersion)
	}
	o := r.blank()
	if err := decode(body, o); err != nil {
		return nil, err
	}
	if r.namespaced {
		o.SetNamespace(cmp.Or(o.GetNamespace(), namespace))
	}
	return o, nil
}

// objectList stands for PodList and its like, which all have this shape in both encodings.
type objectList struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ListMeta `json:"metadata"`
	Items           []Object        `json:"items"`
}

// Marshal gives the list's protobuf encoding.
func (l *objectList) Marshal() ([]byte, error) {
	const metadataField, itemsField = 1, 2
	raw, err := l.Metadata.Marshal()
	out := protowire.AppendBytes(protowire.AppendTag(nil, metadataField, protowire.BytesType), raw)
	for i := 0; i < len(l.Items) && err == nil; i++ {
		raw, err = l.Items[i].(marshaler).Marshal()
		out = protowire.AppendBytes(protowire.AppendTag(out, itemsField, protowire.BytesType), raw)
	}
	return out, err
}
