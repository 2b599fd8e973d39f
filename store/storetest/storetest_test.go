package storetest

import (
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestMain(m *testing.M) { Main(m) }

func TestEachDatabaseIsEmpty(t *testing.T) {
	for range 2 {
		conn, err := pgx.Connect(t.Context(), URL(t))
		if err != nil {
			t.Fatal(err)
		}
		// The connection stays open: the database must be dropped all the same.
		if _, err := conn.Exec(t.Context(), "CREATE TABLE only_once (id int)"); err != nil {
			t.Fatal(err)
		}
	}
}
