package auth

import (
	"slices"
	"strings"

	"strobe/internal/tomlconf"
	"strobe/query/access"
)

// Roles is the section [http.roles]. It names users, and groups as "@GROUP".
type Roles struct {
	Admins []string `toml:"admins"`
	Staff  []string `toml:"staff"`
	// Leads has the leads of each account.
	Leads map[string][]string `toml:"leads"`
}

// Validate refuses names that nobody can have.
func (r *Roles) Validate() error {
	lists := map[string][]string{"admins": r.Admins, "staff": r.Staff}
	for _, leads := range r.Leads {
		lists["leads"] = append(lists["leads"], leads...)
	}
	for _, key := range []string{"admins", "staff", "leads"} {
		for _, name := range lists[key] {
			if strings.TrimPrefix(name, "@") == "" || strings.ContainsAny(name, ",:") || name != strings.TrimSpace(name) {
				return tomlconf.Invalid(key, "%q is not one user or @group", name)
			}
		}
	}
	return nil
}

// of returns a user's role, and the accounts of a lead.
func (r *Roles) of(user string, inGroup func(string) bool) (access.Role, []string) {
	listed := func(names []string) bool {
		return user != "" && slices.ContainsFunc(names, func(name string) bool {
			if group, ok := strings.CutPrefix(name, "@"); ok {
				return inGroup(group)
			}
			return name == user
		})
	}
	switch {
	case listed(r.Admins):
		return access.Admin, nil
	case listed(r.Staff):
		return access.Staff, nil
	}
	var accounts []string
	for account, leads := range r.Leads {
		if listed(leads) {
			accounts = append(accounts, account)
		}
	}
	slices.Sort(accounts)
	if len(accounts) > 0 {
		return access.Lead, accounts
	}
	return access.User, nil
}
