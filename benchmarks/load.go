// Sends requests at a fixed rate, whether or not earlier ones have been answered.
// Arguments: URL, calls a second, connections, seconds. Prints each status's latencies as JSON.
// They are GETs, or else the POSTs that the lines of standard input name: a path and a body's file.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

type caller struct {
	connection net.Conn
	answers    *bufio.Reader
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

type request struct{ head, body []byte }

func readRequests(target *url.URL) []request {
	var requests []request
	bodies := map[string][]byte{}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		path, file, _ := strings.Cut(lines.Text(), " ")
		if bodies[file] == nil {
			bodies[file] = must(os.ReadFile(file))
		}
		head := "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
		requests = append(requests, request{fmt.Appendf(nil, head, path, target.Host, len(bodies[file])), bodies[file]})
	}
	if requests == nil {
		return []request{{head: fmt.Appendf(nil, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", target.Path, target.Host)}}
	}
	return requests
}

func (c caller) call(r request) int {
	must((&net.Buffers{r.head, r.body}).WriteTo(c.connection))
	answer := must(http.ReadResponse(c.answers, nil))
	must(io.Copy(io.Discard, answer.Body))
	return answer.StatusCode
}

func main() {
	target := must(url.Parse(os.Args[1]))
	rate := must(strconv.ParseFloat(os.Args[2], 64))
	connections := must(strconv.Atoi(os.Args[3]))
	total := int(rate * must(strconv.ParseFloat(os.Args[4], 64)))
	requests := readRequests(target)
	var taken atomic.Int64

	// A call's time counts from its release, so waiting for a free connection is part of it.
	released := make(chan time.Time, total)
	milliseconds := map[int][]float64{}
	var recording sync.Mutex
	var callers sync.WaitGroup
	for i := 0; i < connections; i++ {
		connection := must(net.Dial("tcp", target.Host))
		callers.Add(1)
		go func(c caller) {
			defer callers.Done()
			for start := range released {
				status := c.call(requests[int(taken.Add(1)-1)%len(requests)])
				elapsed := time.Since(start).Seconds() * 1000
				recording.Lock()
				milliseconds[status] = append(milliseconds[status], elapsed)
				recording.Unlock()
			}
		}(caller{connection, bufio.NewReader(connection)})
	}
	start := time.Now()
	for sent := 0; sent < total; sent++ {
		time.Sleep(time.Until(start.Add(time.Duration(float64(sent) / rate * float64(time.Second)))))
		released <- time.Now()
	}
	close(released)
	callers.Wait()
	if err := json.NewEncoder(os.Stdout).Encode(milliseconds); err != nil {
		log.Fatal(err)
	}
}
