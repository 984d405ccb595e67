package crd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kjson "sigs.k8s.io/json"
)

// stream decodes each item while the server still writes the next. The usual
// client waits for the whole list, and then goes over its megabytes four times.
func (g *Group) stream(ctx context.Context, version, resource, namespace string, list client.ObjectList) error {
	server, err := discovery.NewDiscoveryClientForConfigAndClient(g.server.Config, g.server.HTTP)
	if err != nil {
		return err
	}
	body, err := server.RESTClient().Get().AbsPath("/apis", g.name, version).NamespaceIfScoped(namespace, namespace != "").Resource(resource).Stream(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	if err := decodeItems(body, list); err != nil {
		return fmt.Errorf("reading the list of %s: %w", resource, err)
	}
	return nil
}

// decodeItems fills in a list's items, but only from a whole list: a part would pass for a smaller fleet.
func decodeItems(r io.Reader, list client.ObjectList) error {
	field, err := meta.GetItemsPtr(list)
	if err != nil {
		return err
	}
	into, decoder := reflect.ValueOf(field).Elem(), kjson.NewDecoderCaseSensitivePreserveInts(r)
	var items reflect.Value
	err = within(decoder, "{", func() error {
		key, err := decoder.Token()
		if err != nil {
			return err
		} else if key != "items" {
			return decoder.Decode(new(json.RawMessage))
		}
		items = reflect.Zero(into.Type())
		return within(decoder, "[", func() error {
			items = reflect.Append(items, reflect.Zero(into.Type().Elem()))
			return decoder.Decode(items.Index(items.Len() - 1).Addr().Interface())
		})
	})
	switch {
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	case err != nil:
		return err
	case !items.IsValid():
		return errors.New("the answer has no items")
	}
	into.Set(items)
	return nil
}

// within reads an object or an array to its end, and calls each for every member. Null has none.
func within(decoder kjson.Decoder, opening string, each func() error) error {
	token, err := decoder.Token()
	if err != nil || token == nil {
		return err
	}
	if delimiter, ok := token.(fmt.Stringer); !ok || delimiter.String() != opening {
		return fmt.Errorf("found %v in place of %s", token, opening)
	}
	for err == nil && decoder.More() {
		err = each()
	}
	if err == nil {
		_, err = decoder.Token()
	}
	return err
}
