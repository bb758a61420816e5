package rig

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Frame is one protocol message on its way through a proxy.
type Frame struct {
	ToServer bool
	// Op is a NATS operation such as HPUB, or a Kafka request's name such as EndTxn.
	Op string
	// Subject and Reply are those of a NATS message.
	Subject, Reply string
	Bytes          []byte
}

// Filter decides whether a frame passes. It may block to delay the frame and all behind it.
type Filter func(Frame) (pass bool)

// framer reads the frames of one connection, from both of its directions.
type framer interface {
	read(from *bufio.Reader, toServer bool) (Frame, error)
}

// Proxy stands between a client and a broker, and breaks things on request.
type Proxy struct {
	Addr      string
	target    string
	newFramer func() framer
	filter    atomic.Pointer[Filter]
	delay     atomic.Int64

	mu   sync.Mutex
	open bool
	cut  context.CancelFunc
	work sync.WaitGroup
}

// Filter installs a filter; nil removes it.
func (p *Proxy) Filter(filter Filter) { p.filter.Store(&filter) }

// Open starts to accept connections, at first or after [Proxy.Cut].
func (p *Proxy) Open() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open {
		return nil
	}
	listener, err := listen(p.Addr)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	p.open, p.cut = true, func() { p.open = false; cancel(); _ = listener.Close() }
	p.work.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.work.Go(func() { p.serve(ctx, client) })
		}
	})
	return nil
}

// Cut closes every connection and refuses new ones. A filter may call it.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
}

// Close cuts the proxy for good.
func (p *Proxy) Close() {
	p.Cut()
	p.work.Wait()
}

func (p *Proxy) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := (&net.Dialer{}).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	ctx, cancel := context.WithCancel(ctx)
	frames := p.newFramer()
	p.work.Go(func() { defer cancel(); p.carry(ctx, frames, client, server, true) })
	p.work.Go(func() { defer cancel(); p.carry(ctx, frames, server, client, false) })
	<-ctx.Done()
}

func (p *Proxy) carry(ctx context.Context, frames framer, from, to net.Conn, toServer bool) {
	writer := bufio.NewWriterSize(p.delayed(ctx, to), 64<<10)
	for reader := bufio.NewReaderSize(flushing{from, writer}, 64<<10); ; {
		frame, err := frames.read(reader, toServer)
		if err != nil {
			return
		}
		if filter := p.filter.Load(); filter != nil && *filter != nil && (writer.Flush() != nil || !(*filter)(frame)) {
			continue
		}
		if ctx.Err() != nil {
			return
		}
		if _, err := writer.Write(frame.Bytes); err != nil {
			return
		}
	}
}

// flushing passes on what has been read before it waits for more.
type flushing struct {
	from io.Reader
	to   *bufio.Writer
}

func (f flushing) Read(buffer []byte) (int, error) {
	if err := f.to.Flush(); err != nil {
		return 0, err
	}
	return f.from.Read(buffer)
}
