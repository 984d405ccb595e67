package crd

import (
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"
)

const twoItems = `{"apiVersion":"v1","items":[{"metadata":{"name":"a","Name":"x"},"spec":{"items":[1]}}, {"metadata":{"name":"b"}}],"metadata":{"items":[]}}`

func TestDecodeItems(t *testing.T) {
	for answer, want := range map[string]string{
		twoItems:                       "a b",
		`{"items":[]}` + "\n":          "",
		`{"kind":"Status"}`:            "the answer has no items",
		`{"items":null}`:               "",
		`null`:                         "the answer has no items",
		`[]`:                           "found [ in place of {",
		`"{"`:                          "found { in place of {",
		`{"items":{}}`:                 "found { in place of [",
		`<html>`:                       "invalid character '<' looking for beginning of value",
		`{"items":[{"kind":"Thing"}}]`: "invalid character '}' after array element",
	} {
		var list metav1.PartialObjectMetadataList
		var got []string
		if err := decodeItems(strings.NewReader(answer), &list); err != nil {
			got = append(got, err.Error())
		}
		for _, item := range list.Items {
			got = append(got, item.Name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s gives %q, want %q", answer, got, want)
		}
	}
}

func TestAListThatBreaksOffIsNoShorterList(t *testing.T) {
	for n := range len(twoItems) {
		var list metav1.PartialObjectMetadataList
		if err := decodeItems(strings.NewReader(twoItems[:n]), &list); !errors.Is(err, io.ErrUnexpectedEOF) || len(list.Items) > 0 {
			t.Errorf("%s gives %d items and %v", twoItems[:n], len(list.Items), err)
		}
	}
}

func FuzzDecodeItems(f *testing.F) {
	f.Add(twoItems)
	f.Fuzz(func(t *testing.T, answer string) {
		var streamed, whole metav1.PartialObjectMetadataList
		// Unmarshal merges a repeated key, which no API server sends.
		repeats, err := kjson.UnmarshalStrict([]byte(answer), &whole, kjson.DisallowDuplicateFields)
		if decodeItems(strings.NewReader(answer), &streamed) != nil || err != nil || len(repeats) > 0 {
			return
		}
		if len(streamed.Items)+len(whole.Items) > 0 && !reflect.DeepEqual(streamed.Items, whole.Items) {
			t.Errorf("streamed %+v, and read whole %+v", streamed.Items, whole.Items)
		}
	})
}
