// Package model runs nodeshed's real reconciler, commit steps and drain against a model, in memory, of
// two API servers and of each platform's controllers. It is only a model: the sandbox stays the judge.
//
// Time is testing/synctest's. One seeded scheduler does one thing at a time, and waits until every goroutine of
// the operator is at rest before the next, so a seed replays exactly. Only product.go calls the operator's Go API.
package model
