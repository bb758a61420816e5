package rig

import (
	"context"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"time"
)

// claims keeps a UDP socket on each port that is handed out. That leaves the TCP port free, and keeps
// this process and any other rig from handing it out again while its server is stopped.
var claims sync.Map

// FreeAddress returns a loopback address that nothing listens on. Its port is below those that the
// kernel gives to outgoing connections, so a server can stop and come back on it.
func FreeAddress() string {
	const lowest, count = 12000, 20000
	for {
		address := "127.0.0.1:" + strconv.Itoa(lowest+rand.IntN(count))
		claim, err := (&net.ListenConfig{}).ListenPacket(context.Background(), "udp", address)
		if err != nil {
			continue
		}
		claims.Store(address, claim)
		if isFree(address) {
			return address
		}
	}
}

// starting keeps [StartProcess] from forking while a probe is open, which the child would hold on to.
var starting sync.RWMutex

func isFree(address string) bool {
	starting.Lock()
	defer starting.Unlock()
	listener, err := (&net.ListenConfig{}).Listen(context.Background(), "tcp", address)
	return err == nil && listener.Close() == nil
}

// listen is patient, because a child that is being started holds its parent's sockets for a moment,
// even one that the parent has just closed.
func listen(address string) (listener net.Listener, _ error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	err := Until(ctx, func() (err error) {
		listener, err = (&net.ListenConfig{}).Listen(ctx, "tcp", address)
		return err
	})
	return listener, err
}
