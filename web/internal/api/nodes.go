package api

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"strobe/metric"
	"strobe/query"
	"strobe/query/access"
	"strobe/query/remote/wire"
	"strobe/web/internal/route"
)

type nodeList struct {
	Nodes []*node `json:"nodes"`
}

type node struct {
	Name     string       `json:"name"`
	State    *string      `json:"state" jsonschema:"connected, silent or stopped; null if no root has heard from it"`
	LastTick *metric.Time `json:"last_tick"`
	Jobs     []string     `json:"jobs" jsonschema:"The running jobs that the caller may see, as ID@START"`
}

// ReadTree returns the whole tree, whoever asks.
func (o Options) ReadTree() (tree wire.Tree, err error) {
	if o.Tree == nil {
		return tree, route.Fail(http.StatusNotFound, "this server knows of no tree")
	}
	state, err := o.Tree()
	if err != nil {
		return tree, route.Fail(http.StatusNotFound, "%v", err)
	}
	data, err := json.Marshal(state)
	if err == nil {
		err = json.Unmarshal(data, &tree)
	}
	tree.Members = listOf(tree.Members)
	return tree, err
}

// nodes gives the nodes of the running jobs that the caller sees, and to staff the tree's others too.
func (o Options) nodes(ctx context.Context, call route.Call, _ struct{}) (nodeList, error) {
	running, err := query.Running(ctx, call.Service)
	if err != nil {
		return nodeList{}, err
	}
	nodes := map[string]*node{}
	add := func(name string) *node {
		if nodes[name] == nil {
			nodes[name] = &node{Name: name, Jobs: []string{}}
		}
		return nodes[name]
	}
	for _, job := range running {
		for _, name := range job.Nodes {
			n := add(name)
			n.Jobs = append(n.Jobs, job.ID+"@"+job.Start.String())
		}
	}
	tree, _ := o.ReadTree() // a store of imported rows has none
	for _, member := range tree.Members {
		if member.Kind == "node" && (call.Identity.Role >= access.Staff || nodes[member.Name] != nil) {
			n := add(member.Name)
			n.State, n.LastTick = &member.State, member.LastTick
		}
	}
	return nodeList{Nodes: listOf(slices.SortedFunc(maps.Values(nodes), func(a, b *node) int { return strings.Compare(a.Name, b.Name) }))}, nil
}
