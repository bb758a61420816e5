package rig

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"strconv"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ProxyNATS starts a proxy for a NATS server.
func ProxyNATS(target string) (*Proxy, error) {
	p := &Proxy{Addr: FreeAddress(), target: target, newFramer: func() framer { return natsFramer{} }}
	return p, p.Open()
}

type natsFramer struct{}

func (natsFramer) read(from *bufio.Reader, toServer bool) (Frame, error) {
	line, err := from.ReadBytes('\n')
	words := strings.Fields(string(line))
	if err != nil || len(words) == 0 {
		return Frame{}, errors.Join(err, io.EOF)
	}
	frame := Frame{ToServer: toServer, Op: words[0], Bytes: line}
	wordsWithReply, isMessage := map[string]int{"PUB": 4, "HPUB": 5, "MSG": 5, "HMSG": 6}[frame.Op]
	if !isMessage {
		return frame, nil
	}
	if frame.Subject = words[1]; len(words) == wordsWithReply {
		frame.Reply = words[3]
		if toServer {
			frame.Reply = words[2]
		}
	}
	size, err := strconv.Atoi(words[len(words)-1])
	if err != nil {
		return frame, err
	}
	frame.Bytes = append(frame.Bytes, make([]byte, size+len("\r\n"))...)
	_, err = io.ReadFull(from, frame.Bytes[len(line):])
	return frame, err
}

// ProxyKafka starts a proxy for a one-broker cluster.
func ProxyKafka(target string) (*Proxy, error) {
	proxies, err := ProxyKafkaCluster(target)
	return proxies[0], err
}

// ProxyKafkaCluster starts a proxy for each broker. They rewrite the brokers' addresses in answers,
// so that clients stay behind them.
func ProxyKafkaCluster(targets ...string) (proxies []*Proxy, err error) {
	var swaps []swap
	for _, target := range targets {
		p := &Proxy{Addr: FreeAddress(), target: target}
		p.newFramer = func() framer { return &kafkaFramer{swaps: swaps, asked: map[uint32]kmsg.Key{}} }
		proxies, swaps = append(proxies, p), append(swaps, swap{wireAddress(target), wireAddress(p.Addr)})
	}
	for _, p := range proxies {
		err = errors.Join(err, p.Open())
	}
	return proxies, err
}

type swap struct{ broker, proxy []byte }

func wireAddress(address string) []byte {
	parsed := netip.MustParseAddrPort(address)
	return binary.BigEndian.AppendUint32([]byte(parsed.Addr().String()), uint32(parsed.Port()))
}

type kafkaFramer struct {
	swaps []swap

	mu    sync.Mutex
	asked map[uint32]kmsg.Key
}

func (k *kafkaFramer) read(from *bufio.Reader, toServer bool) (Frame, error) {
	size, err := from.Peek(4)
	if err != nil {
		return Frame{}, err
	}
	frame := Frame{ToServer: toServer, Bytes: make([]byte, 4+binary.BigEndian.Uint32(size))}
	if _, err := io.ReadFull(from, frame.Bytes); err != nil {
		return frame, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	var key kmsg.Key
	if toServer {
		key = kmsg.Key(binary.BigEndian.Uint16(frame.Bytes[4:]))
		k.asked[binary.BigEndian.Uint32(frame.Bytes[8:])] = key
	} else {
		correlation := binary.BigEndian.Uint32(frame.Bytes[4:])
		key = k.asked[correlation]
		delete(k.asked, correlation)
		for _, s := range k.swaps {
			for at := bytes.Index(frame.Bytes, s.broker); at >= 0; at = bytes.Index(frame.Bytes, s.broker) {
				copy(frame.Bytes[at:], s.proxy)
			}
		}
	}
	frame.Op = key.Name()
	return frame, nil
}
