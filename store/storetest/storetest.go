// Package storetest gives tests databases on a real Postgres, one server for each test package.
package storetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windlass/windlass/store/embedded"
)

var (
	managed   bool
	dir       string
	postgres  *embedded.Postgres
	databases atomic.Int64
)

var start = sync.OnceValue(func() (err error) {
	if dir, err = os.MkdirTemp("", "windlass-test-"); err != nil {
		return err
	}
	// Only its own folder need be open to Postgres's user, but outside Linux it has to get there.
	if err = os.Chmod(dir, 0o711); err != nil {
		return err
	}
	postgres, err = embedded.Start(context.Background(), dir, embedded.Options{Throwaway: true})
	return err
})

// Main runs a package's tests, and then removes the server if any test used it. Call it from TestMain.
func Main(m *testing.M) {
	managed = true
	m.Run() // its result becomes the exit code when TestMain returns
	var err error
	if postgres != nil {
		err = postgres.Close()
	}
	if err = errors.Join(err, os.RemoveAll(dir)); err != nil {
		fmt.Fprintln(os.Stderr, "storetest:", err)
		os.Exit(1)
	}
}

// URL returns the connection string of a new, empty database, which is dropped when the test ends.
// Call it outside any synctest bubble.
func URL(t testing.TB) string {
	t.Helper()
	if !managed {
		t.Fatal("storetest: the package's TestMain must call storetest.Main")
	}
	if err := start(); err != nil {
		t.Fatal(err)
	}
	name := fmt.Sprintf("test_%d", databases.Add(1))
	execute(t, "CREATE DATABASE "+name)
	t.Cleanup(func() { execute(t, "DROP DATABASE "+name+" WITH (FORCE)") })
	return postgres.URL(name)
}

func execute(t testing.TB, statement string) {
	t.Helper()
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, postgres.URL("postgres"))
	if err == nil {
		_, err = conn.Exec(ctx, statement)
		err = errors.Join(err, conn.Close(ctx))
	}
	if err != nil {
		t.Fatalf("storetest: %s: %v", statement, err)
	}
}
