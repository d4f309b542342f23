package api

import (
	"context"
	"maps"
	"slices"
	"strings"

	"strobe/metric"
	"strobe/query"
	"strobe/web/internal/route"
)

type nodeList struct {
	Nodes  []*node      `json:"nodes"`
	Damage query.Damage `json:"damage,omitempty"`
}

type node struct {
	Name     string       `json:"name"`
	State    *string      `json:"state" jsonschema:"connected, silent or stopped; null if no root has heard from it"`
	LastTick *metric.Time `json:"last_tick"`
	Jobs     []string     `json:"jobs" jsonschema:"The running jobs that the caller may see, as ID@START"`
}

// nodes gives the nodes of the running jobs that the caller sees, and to staff the tree's others too.
func nodes(ctx context.Context, call route.Call, _ struct{}) (nodeList, error) {
	running, damage, err := query.Running(ctx, call.Service)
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
			n.Jobs = append(n.Jobs, job.Reference())
		}
	}
	tree, _ := call.Service.Tree(ctx) // a store of imported rows has none
	for _, member := range tree.Members {
		if member.Kind == "node" {
			n := add(member.Name)
			n.State, n.LastTick = &member.State, member.LastTick
		}
	}
	return nodeList{Damage: damage, Nodes: listOf(slices.SortedFunc(maps.Values(nodes), func(a, b *node) int { return strings.Compare(a.Name, b.Name) }))}, nil
}
