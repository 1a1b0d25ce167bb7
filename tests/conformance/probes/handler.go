package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"
)

// Read at start-up, to show that variables are set by then.
var colour = os.Getenv("COLOUR")

func init() {
	log.SetFlags(0)
}

func Handler(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	switch r.Header.Get("X-Probe") {
	case "request":
		body = fmt.Appendf(nil, "%s %s %s", r.Method, r.RequestURI, r.Header.Get("X-Note"))
	case "teapot":
		w.Header().Set("X-Pot", "brown")
		w.WriteHeader(418)
		body = []byte("tea")
	case "fail":
		panic("probe failed")
	case "log":
		log.Print(string(body))
	case "sleep":
		fmt.Fprintln(os.Stderr, "asleep")
		pause, _ := time.ParseDuration(string(body) + "s")
		time.Sleep(pause)
		fmt.Fprintln(os.Stderr, "awake")
	case "secret":
		secret, _ := os.ReadFile(os.Getenv("FISSILE_SECRETS_DIR") + "/default/vault/key")
		body = fmt.Appendf(nil, "%s %s", secret, colour)
	case "parameter":
		fmt.Fprint(w, r.Header.Get("X-Fission-Params-User_id"))
	case "publish":
		url := r.Header.Get("X-Fissile-Publish-Url") + "/" + string(body)
		if answer, err := http.Post(url, "text/plain", strings.NewReader("fanned")); err == nil {
			answer.Body.Close()
		}
	}
	w.Write(body)
}
