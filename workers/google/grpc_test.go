package google

import (
	"context"
	"errors"
	"testing"

	"cloud.google.com/go/auth"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestRegionalURL(t *testing.T) {
	for endpoint, want := range map[string]string{
		"": "https://us-east4-gkemulticloud.googleapis.com:443", "http://127.0.0.1:8081": "http://127.0.0.1:8081", "http://[::1]": "http://[::1]:80",
	} {
		if got := (&Connection{config: Config{Endpoint: endpoint}}).regionalURL("gkemulticloud", "us-east4"); got.String() != want {
			t.Errorf("with endpoint %q the address is %s, want %s", endpoint, got, want)
		}
	}
}

type fixedToken string

func (f fixedToken) Token(context.Context) (*auth.Token, error) {
	return &auth.Token{Value: string(f)}, nil
}

func TestGRPCCallsCarryTheProjectsTokenUnderTheGuard(t *testing.T) {
	signed := caller{&Project{credentials: auth.NewCredentials(&auth.CredentialsOptions{TokenProvider: fixedToken("secret")})}}
	if headers, err := signed.GetRequestMetadata(t.Context()); err != nil || headers["authorization"] != "Bearer secret" || !signed.RequireTransportSecurity() {
		t.Errorf("the headers are %v, %v", headers, err)
	}
	if headers, err := (caller{&Project{}}).GetRequestMetadata(t.Context()); err != nil || len(headers) > 0 {
		t.Errorf("without credentials the headers are %v, %v", headers, err)
	}
	lapsed := WithGuard(t.Context(), func() error { return errors.New("over") })
	if _, err := signed.GetRequestMetadata(lapsed); status.Code(err) != codes.Unavailable {
		t.Errorf("a call after the lease got %v", err)
	}
}
