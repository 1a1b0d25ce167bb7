package main

import (
	"io"
	"os"
	"time"
)

//go:wasmimport fissile publish
func publish(topic, data string) int32

func main() {
	body, _ := io.ReadAll(os.Stdin)
	text := string(body)
	switch os.Getenv("HTTP_X_PROBE") {
	case "request":
		text = os.ExpandEnv("$REQUEST_METHOD $REQUEST_URI $HTTP_X_NOTE")
	case "teapot":
		text = "Status: 418\nX-Pot: brown\n\ntea"
	case "fail":
		panic("probe failed")
	case "log":
		println(text)
	case "sleep":
		println("asleep")
		pause, _ := time.ParseDuration(text + "s")
		time.Sleep(pause)
		println("awake")
	case "secret":
		secret, _ := os.ReadFile(os.Getenv("FISSILE_SECRETS_DIR") + "/default/vault/key")
		text = string(secret) + " " + os.Getenv("COLOUR")
	case "parameter":
		text = os.Getenv("HTTP_X_FISSION_PARAMS_USER_ID")
	case "publish":
		publish(text, "fanned")
	}
	os.Stdout.WriteString(text)
}
