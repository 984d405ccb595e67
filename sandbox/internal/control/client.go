package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/nodeshed/nodeshed/sandbox/internal/site"
)

// Send gives one order to the sandbox in dir, and returns its answer.
func Send(ctx context.Context, dir site.Dir, order, arg string) ([]byte, error) {
	notRunning := fmt.Errorf("no sandbox is running in %s; start one with `nodeshed-sandbox up`", dir)
	var e endpoint
	if data, err := os.ReadFile(dir.Control()); err != nil || json.Unmarshal(data, &e) != nil {
		return nil, notRunning
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL+"/"+order, strings.NewReader(arg))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+e.Token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, notRunning
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = errors.New(strings.TrimSpace(string(answer)))
	}
	return answer, err
}
