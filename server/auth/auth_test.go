package auth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey(id string) jose.JSONWebKey {
	return jose.JSONWebKey{KeyID: id, Algorithm: "ES256", Key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
}

type claims = map[string]any

type testIssuer struct {
	*httptest.Server
	key     atomic.Pointer[jose.JSONWebKey]
	down    atomic.Bool
	fetches atomic.Int32
	auth    *configured
}

const issuerYAML = `
issuers:
  - url: %s
    audiences: [other, windlass]
    bindings:
      - {members: ["email:Kim@example.com"], roles: {prod: admin}}
      - {members: ["group:sre", "subject:robot"], roles: {prod: operator, test: Admin}}
      - {members: ["domain:example.com"], roles: {"*": viewer}}
`

func startIssuer(t *testing.T) *testIssuer {
	i := &testIssuer{}
	i.key.Store(new(newKey("first")))
	i.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var reply any = claims{"issuer": i.URL, "jwks_uri": i.URL + "/keys"}
		if r.URL.Path == "/keys" {
			i.fetches.Add(1)
			reply = claims{"keys": []any{claims{"kty": "future"}, i.key.Load().Public()}}
		}
		if i.down.Load() {
			w.WriteHeader(http.StatusBadGateway)
		}
		_ = json.NewEncoder(w).Encode(reply)
	}))
	t.Cleanup(i.Close)
	i.auth = must(FromConfig(fmt.Appendf(nil, issuerYAML, i.URL))).(*configured)
	return i
}

func (i *testIssuer) sign(key jose.JSONWebKey, extra claims) string {
	all := claims{"iss": i.URL, "sub": "1", "aud": "windlass", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, extra)
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, nil))
	return must(jwt.Signed(signer).Claims(all).Serialize())
}

// age makes the last fetch of keys lie further back.
func (i *testIssuer) age(d time.Duration) {
	cache := &i.auth.issuers[i.URL].keys.state
	state := *cache.Load()
	state.fetched, state.attempted = state.fetched.Add(-d), state.attempted.Add(-d)
	cache.Store(&state)
}

func TestClaimsGiveRoles(t *testing.T) {
	i := startIssuer(t)
	for name, c := range map[string]struct {
		claims claims
		name   string
		roles  map[string]Role
	}{
		"verified email":   {claims{"email": "kim@Example.com", "email_verified": true}, "kim@Example.com", map[string]Role{"prod": Admin}},
		"unverified email": {claims{"email": "kim@example.com", "email_verified": false}, i.URL + "#1", nil},
		"no verification":  {claims{"email": "kim@example.com"}, i.URL + "#1", nil},
		"look-alike":       {claims{"email": "\u212aim@example.com", "email_verified": true}, "\u212aim@example.com", nil},
		"subject":          {claims{"sub": "robot"}, i.URL + "#robot", map[string]Role{"prod": Operator, "test": Admin}},
		"one group":        {claims{"groups": "sre"}, i.URL + "#1", map[string]Role{"prod": Operator, "test": Admin}},
		"highest wins": {
			claims{"email": "kim@example.com", "email_verified": "true", "groups": []any{7, "sre"}, "hd": "example.com"},
			"kim@example.com", map[string]Role{"prod": Admin, "test": Admin, "*": Viewer},
		},
	} {
		caller, err := i.auth.Authenticate(t.Context(), i.sign(*i.key.Load(), c.claims))
		if err != nil || caller.Name != c.name || !maps.Equal(caller.Roles, c.roles) {
			t.Errorf("%s: got %v, %v; want %s with %v", name, caller, err, c.name, c.roles)
		}
	}
}

func TestBadTokens(t *testing.T) {
	i := startIssuer(t)
	key := *i.key.Load()
	parts := strings.Split(i.sign(key, nil), ".")
	for name, token := range map[string]string{
		"not a JWT":      "secret-text",
		"expired":        i.sign(key, claims{"exp": time.Now().Add(-time.Minute).Unix()}),
		"no expiry":      i.sign(key, claims{"exp": nil}),
		"not yet valid":  i.sign(key, claims{"nbf": time.Now().Add(time.Hour).Unix()}),
		"other audience": i.sign(key, claims{"aud": "elsewhere"}),
		"other issuer":   i.sign(key, claims{"iss": i.URL + "/other"}),
		"no subject":     i.sign(key, claims{"sub": ""}),
		"other key":      i.sign(newKey("first"), nil),
		"unknown key":    i.sign(newKey("unknown"), nil),
		"symmetric":      i.sign(jose.JSONWebKey{KeyID: "first", Algorithm: "HS256", Key: make([]byte, 32)}, nil),
		"unsigned":       "eyJhbGciOiJub25lIn0." + parts[1] + ".",
	} {
		if _, err := i.auth.Authenticate(t.Context(), token); !errors.Is(err, ErrBadToken) || strings.Contains(err.Error(), token) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestKeyRotationAndOutage(t *testing.T) {
	i := startIssuer(t)
	expect := func(step string, key jose.JSONWebKey, want error) {
		t.Helper()
		if _, err := i.auth.Authenticate(t.Context(), i.sign(key, nil)); !errors.Is(err, want) {
			t.Fatalf("%s: got %v, want %v", step, err, want)
		}
	}
	first, second := *i.key.Load(), newKey("second")
	i.down.Store(true)
	expect("down at start", first, ErrUnavailable)
	i.down.Store(false)
	i.age(fetchGap)
	expect("up again", first, nil)

	i.age(-time.Hour) // however slow this machine is, the last fetch is recent
	expect("unknown key", second, ErrBadToken)
	if n := i.fetches.Load(); n != 1 {
		t.Errorf("an unknown key made %d fetches in all", n)
	}

	i.down.Store(true)
	i.age(time.Hour + keyRefresh)
	expect("known key in an outage", first, nil)
	i.down.Store(false)
	i.key.Store(&second)
	i.age(keyRefresh)
	expect("withdrawn key", first, ErrBadToken)
	expect("new key", second, nil)
}

func TestGoogleIDToken(t *testing.T) {
	key := jose.JSONWebKey{KeyID: "g", Algorithm: "RS256", Key: must(rsa.GenerateKey(rand.Reader, 2048))}
	a := must(FromConfig(fmt.Appendf(nil, issuerYAML, googleIssuer))).(*configured)
	// Keys that stay fresh, so that nothing is fetched.
	later := time.Now().Add(24 * time.Hour)
	a.issuers[googleIssuer].keys.state.Store(&keyState{keys: []jose.JSONWebKey{key.Public()}, fetched: later, attempted: later})
	for _, spelling := range []string{googleIssuer, "accounts.google.com"} {
		token := (&testIssuer{Server: &httptest.Server{URL: spelling}}).sign(key, claims{"email": "kim@example.com", "email_verified": true})
		if caller, err := a.Authenticate(t.Context(), token); err != nil || !caller.Has(Admin, "prod") {
			t.Errorf("%s: %v, %v", spelling, caller, err)
		}
	}
}

func TestStaticTokensAndRoles(t *testing.T) {
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte("secret")))
	a := must(FromConfig([]byte(`tokens: [{name: ci, sha256: ` + digest + `, roles: {b: admin, a: operator, "*": viewer}}]`)))
	for token, want := range map[string]error{"": ErrNoToken, digest: ErrBadToken, "secret": nil} {
		if _, err := a.Authenticate(t.Context(), token); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", token, err, want)
		}
	}
	caller := must(a.Authenticate(t.Context(), "secret"))
	if !caller.Has(Viewer, "c") || caller.Has(Operator, "c") || !caller.Has(Operator, "b") || caller.Has(Admin, "a") || (Caller{}).Has(0, "a") {
		t.Errorf("wrong roles: %v", caller)
	}
	if names, all := caller.Projects(Operator); all || !slices.Equal(names, []string{"a", "b"}) {
		t.Errorf("operator in %v, %v", names, all)
	}
	if _, all := caller.Projects(Viewer); !all {
		t.Error("not a viewer everywhere")
	}
}

func TestBadConfig(t *testing.T) {
	token := "{name: a, sha256: " + strings.Repeat("0", 64)
	issuer := "issuers: [{url: 'https://issuer.invalid', audiences: [a]"
	for text, want := range map[string]string{
		"":                                    "nobody could call",
		"token: []":                           "field token not found",
		"tokens: []\n---\nissuers: []":        "more than one",
		"tokens: [{name: a, sha256: secret}]": "tokens[0].sha256",
		"tokens: [" + token + "}]":            "tokens[0].roles",
		"tokens: [" + token + ", roles: {a: x}}]":            `unknown role "x"`,
		"tokens: [" + token + ", roles: {a: }}]":             "roles.a",
		"tokens: [" + token + ", roles: {a*: admin}}]":       "not a project ID",
		"tokens: [&t " + token + ", roles: {a: admin}}, *t]": "same token",
		"issuers: [{url: 'http://issuer.invalid'}]":          "issuers[0].url",
		"issuers: [{url: 'https://issuer.invalid'}]":         "issuers[0].audiences",
		issuer + "}]": "issuers[0].bindings",
		issuer + ", bindings: [{members: [kim@example.com]}]}]": "bindings[0].members",
	} {
		if _, err := FromConfig([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
