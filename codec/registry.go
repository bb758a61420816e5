package codec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"kanat/routes"
)

const (
	// grace is how long a registry's replica may take to hear of a new schema.
	grace = 2 * time.Second
	// missLife is how long "not found" is believed.
	missLife = 5 * time.Second
	// maxCached bounds each cache, since records choose what is asked for.
	maxCached = 10_000
)

// Registry is a cluster's Schema Registry, with what it has answered. Routes share it.
type Registry struct {
	cluster string
	client  *sr.Client

	schemas  cache[schemaID, *schema]
	versions cache[subjectVersion, fetchedVersion]
	// members holds the pairs that are known to belong together.
	members cache[membership, bool]
	misses  cache[membership, miss]
}

type subjectVersion struct {
	subject string
	version int
}

type fetchedVersion struct {
	*schema
	at time.Time
}

// membership is a schema in a subject or, without one, in the registry.
type membership struct {
	id      schemaID
	subject string
}

type miss struct{ first, last time.Time }

// NewRegistry does not connect yet.
func NewRegistry(cluster string, config *routes.Registry, expiry routes.Expiry) (*Registry, error) {
	client, err := newRegistryClient(config, expiry)
	if err != nil {
		return nil, fmt.Errorf("kafka.%s.registry: %w", cluster, err)
	}
	return &Registry{cluster: cluster, client: client}, nil
}

// Ping returns why the registry cannot be used, or nil. It needs no right that a route does not.
func (r *Registry) Ping(ctx context.Context) error {
	if _, err := r.client.SchemaByID(ctx, math.MaxInt32); err != nil && !isNotFound(err, codeNoSchema) {
		return r.outage("a schema", err)
	}
	return nil
}

// byID returns the schema that a record, written at the given time, names.
func (r *Registry) byID(ctx context.Context, id schemaID, written time.Time) (*schema, error) {
	if known, found := r.schemas.get(id); found {
		return known, nil
	}
	var fetched sr.SubjectSchema
	found, err := r.patiently(ctx, membership{id: id}, written, func() (_ bool, err error) {
		if id.isGUID {
			fetched, err = r.client.SchemaByGUID(ctx, id.String())
		} else {
			fetched.Schema, err = r.client.SchemaByID(ctx, int(id.number))
		}
		if isNotFound(err, codeNoSchema) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return nil, r.outage("schema "+id.String(), err)
	} else if !found {
		return nil, fmt.Errorf("the registry of kafka cluster %s has no schema %s", r.cluster, id)
	}
	compiled, err := r.compile(ctx, "schema "+id.String(), fetched)
	if err == nil {
		r.schemas.put(id, compiled)
	}
	return compiled, err
}

// belongs reports whether a schema is, or once was, a version of one of the subjects.
func (r *Registry) belongs(ctx context.Context, id schemaID, subjects []string, written time.Time) (bool, error) {
	key := membership{id, strings.Join(subjects, "\x00")}
	if _, known := r.members.get(key); known {
		return true, nil
	}
	found, err := r.patiently(ctx, key, written, func() (bool, error) {
		has, err := r.subjectsOf(ctx, id)
		if isNotFound(err, codeNoSchema) {
			return false, nil
		}
		return slices.ContainsFunc(has, func(subject string) bool {
			// Outside the default context, a subject comes as :.context:name.
			return slices.Contains(subjects, subject) || strings.HasPrefix(subject, ":.") && slices.Contains(subjects, subject[strings.Index(subject[1:], ":")+2:])
		}), err
	})
	if err != nil {
		return false, r.outage("the subjects of schema "+id.String(), err)
	}
	if found {
		r.members.put(key, true)
	}
	return found, nil
}

// subjectsOf asks for versions, since Apicurio has no call for the subjects alone.
func (r *Registry) subjectsOf(ctx context.Context, id schemaID) (subjects []string, err error) {
	places := []sr.ContextID{{ID: int(id.number)}}
	if id.isGUID {
		places, err = r.client.SchemaIDsByGUID(ctx, id.String())
	}
	for i := 0; i < len(places) && err == nil; i++ {
		if places[i].Context != "" {
			ctx = sr.InContext(ctx, places[i].Context)
		}
		var versions []sr.SubjectVersion
		versions, err = r.client.SchemaVersionsByID(withDeleted(ctx), places[i].ID)
		for _, version := range versions {
			subjects = append(subjects, version.Subject)
		}
	}
	return subjects, err
}

// patiently believes "not found" only once the grace has passed, since the record was written or
// since the first miss. So a backlog of bad records costs no waiting.
func (r *Registry) patiently(ctx context.Context, key membership, written time.Time, ask func() (bool, error)) (bool, error) {
	for {
		missed, _ := r.misses.get(key)
		if time.Since(missed.last) < missLife {
			left := grace - max(missed.last.Sub(missed.first), missed.last.Sub(written))
			if left <= 0 {
				return false, nil
			}
			select {
			case <-time.After(min(left, grace/2)):
			case <-ctx.Done():
				return false, ctx.Err()
			}
		}
		if time.Since(missed.last) > time.Minute {
			missed.first = time.Now()
		}
		missed.last = time.Now()
		if found, err := ask(); found || err != nil {
			return found, err
		}
		r.misses.put(key, missed)
	}
}

// errNoSubject is wrapped in an [OutageError].
var errNoSubject = errors.New("it has no such subject or version")

// byVersion returns a subject's version. The latest is asked for again if it is older than maxAge.
func (r *Registry) byVersion(ctx context.Context, subject string, version routes.Version, maxAge time.Duration) (*schema, error) {
	key, what := subjectVersion{subject, cmp.Or(version.Number, -1)}, "subject "+subject
	known, found := r.versions.get(key)
	if found && (version.Number > 0 || time.Since(known.at) < maxAge) {
		return known.schema, nil
	}
	fetched, err := r.client.SchemaByVersion(ctx, subject, key.version)
	if isNotFound(err, codeNoSubject, codeNoVersion) {
		err = errNoSubject
	}
	if err != nil {
		return nil, r.outage(what, err)
	}
	if !found || known.id != fetched.ID {
		if known.schema, err = r.compile(ctx, fmt.Sprintf("schema %d, version %d of %s", fetched.ID, fetched.Version, what), fetched); err != nil {
			return nil, err
		}
	}
	r.versions.put(key, fetchedVersion{known.schema, time.Now()})
	return known.schema, nil
}

// cache is a map that any goroutine may use, and that starts afresh when it is full.
type cache[K comparable, V any] struct {
	mu      sync.RWMutex
	entries map[K]V
}

func (c *cache[K, V]) get(key K) (V, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	value, found := c.entries[key]
	return value, found
}

func (c *cache[K, V]) put(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil || len(c.entries) >= maxCached {
		c.entries = map[K]V{}
	}
	c.entries[key] = value
}
