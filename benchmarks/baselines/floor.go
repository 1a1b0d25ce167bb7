// Answers each read with the same bytes: what a call costs the kernel and the load generator alone.
// It serves the listening socket on descriptor 0.
package main

import (
	"log"
	"net"
	"os"
)

var answer = []byte("HTTP/1.1 200 OK\r\nContent-Length: 14\r\n\r\nHello, world!\n")

func serve(connection net.Conn) {
	defer connection.Close()
	request := make([]byte, 4096)
	for {
		if _, err := connection.Read(request); err != nil {
			return
		}
		connection.Write(answer)
	}
}

func main() {
	listener, err := net.FileListener(os.Stdin)
	for err == nil {
		var connection net.Conn
		if connection, err = listener.Accept(); err == nil {
			go serve(connection)
		}
	}
	log.Fatal(err)
}
