package pipeline

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Queue is a connection to the NATS server through which clients, coordinators
// and workers find each other. Nothing in it needs to survive: the store is the record.
type Queue struct {
	// Pulse paces heartbeats, polls and retries. It is two seconds,
	// and may be changed before the queue is first used.
	Pulse time.Duration

	conn     *nats.Conn
	stream   jetstream.JetStream
	server   *server.Server // nil unless it runs in this process
	shutDown func()

	consumers sync.Map // Lane to its jetstream.Consumer
	vitals    atomic.Pointer[vitals]
}

const defaultPulse = 2 * time.Second

// A process that has lost NATS tries again every reconnectWait, plus up to a second of jitter.
const (
	reconnectWait = defaultPulse / 4
	reconnectTime = reconnectWait + nats.DefaultReconnectJitterTLS
)

// requestTime is how long JetStream has to answer over a network.
const requestTime = 5 * time.Second

// PulsesToLoss is for how many pulses a worker is silent before it counts as lost.
const PulsesToLoss = 10

// Access is how a process and a NATS server trust each other. All of it is optional.
type Access struct {
	Token       string
	Credentials string // the path of a .creds file
	CA          string // the path of the PEM certificates to trust in place of the system's; it demands TLS
	Cert, Key   string // the paths of this process's PEM certificate and its key
}

func (a Access) certificates() ([]tls.Certificate, error) {
	if a.Cert == "" && a.Key == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(a.Cert, a.Key)
	if err != nil {
		return nil, Mistakef("cannot use the certificate %q with the key %q for NATS; name both, as PEM files: %w", a.Cert, a.Key, err)
	}
	return []tls.Certificate{certificate}, nil
}

func (a Access) apply(o *nats.Options) error {
	o.Token = a.Token
	certificates, err := a.certificates()
	if certificates != nil {
		o.Secure, o.TLSConfig = true, &tls.Config{Certificates: certificates}
	}
	if err == nil && a.CA != "" {
		err = nats.RootCAs(a.CA)(o)
	}
	if err == nil && a.Credentials != "" {
		err = nats.UserCredentials(a.Credentials)(o)
	}
	return Mistake(err)
}

// Connect joins the NATS server at address, which must have JetStream on.
// Once connected, it reconnects for as long as it takes.
func Connect(address string, access Access) (*Queue, error) {
	// No error may quote the address, or a piece of it that was meant as a password.
	notURL := Mistakef("the NATS address is not a URL; write nats://HOST:PORT, with any user and password %%-encoded")
	for one := range strings.SplitSeq(address, ",") {
		if user, _, found := strings.Cut(strings.Replace(one, "://", "", 1), "@"); found && strings.ContainsAny(user, "/?#") {
			return nil, notURL
		}
	}
	q, err := connect(address, access.apply)
	switch {
	case err == nil, IsMistake(err):
		return q, err
	case errors.As(err, new(*url.Error)):
		return nil, notURL
	case errors.Is(err, nats.ErrAuthorization):
		return nil, Mistakef("NATS refused the connection; give the token or the credentials that its server demands")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return nil, Mistakef("cannot trust the NATS server; name its authority's certificate in TOXPIPE_NATS_CA: %w", err)
	}
	return nil, fmt.Errorf("cannot reach NATS; check the address, any certificate, and that its server is up: %w", err)
}

func connect(address string, option nats.Option) (*Queue, error) {
	conn, err := nats.Connect(address, option, nats.Name("toxpipe"),
		nats.MaxReconnects(-1), nats.ReconnectWait(reconnectWait), nats.IgnoreAuthErrorAbort(),
		// By default a dead link goes unnoticed for minutes, and old news is delivered after it.
		nats.PingInterval(2*defaultPulse), nats.MaxPingsOutstanding(3), nats.ReconnectBufSize(-1),
		// The default prints to standard error. Whatever was missed is found again at the next pulse.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	if err != nil {
		return nil, err
	}
	stream, err := jetstream.New(conn, jetstream.WithDefaultTimeout(max(requestTime, conn.Opts.Timeout)))
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &Queue{Pulse: defaultPulse, conn: conn, stream: stream}, nil
}

// Listen serves NATS from this process at host:port, and joins it. Port 0 picks
// a free one. Any host but loopback needs a token. With a certificate it demands TLS.
func Listen(address string, access Access) (*Queue, error) {
	host, portText, errSplit := net.SplitHostPort(address)
	port, errPort := strconv.ParseUint(portText, 10, 16)
	if errSplit != nil || errPort != nil {
		return nil, Mistakef("cannot listen at %q; write HOST:PORT, such as 127.0.0.1:4222", address)
	}
	if access.Token == "" && !isLoopback(host) {
		return nil, Mistakef("listening at %q would let anyone on the network queue work; set a token, or listen at 127.0.0.1", address)
	}
	// The server would only log that the port is taken, and then never be ready.
	probe, err := net.Listen("tcp", address)
	if err != nil {
		return nil, Mistake(err)
	}
	if err := probe.Close(); err != nil {
		return nil, err
	}
	opts := &server.Options{Host: host, Port: cmp.Or(int(port), server.RANDOM_PORT), Authorization: access.Token}
	certificates, err := access.certificates()
	if err != nil {
		return nil, err
	}
	if certificates != nil {
		opts.TLSConfig = &tls.Config{Certificates: certificates}
	}
	return serve(opts)
}

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host) // a name is not loopback
	return host == "localhost" || ip.IsLoopback()
}

// embed serves NATS to this process alone.
func embed() (*Queue, error) { return serve(&server.Options{DontListen: true}) }

// startTime is how long to wait where giving up would end the command: for any server to make the
// stream, and for one in this process to start and to answer. Only a stalled machine needs it.
const startTime = 30 * time.Second

// serve starts a NATS server in this process, and joins it without a socket.
func serve(opts *server.Options) (*Queue, error) {
	// JetStream wants a folder even though the stream is kept in memory.
	dir, err := os.MkdirTemp("", "toxpipe-nats-")
	if err != nil {
		return nil, err
	}
	opts.JetStream, opts.StoreDir, opts.NoSigs, opts.NoLog = true, dir, true, true
	s, err := server.NewServer(opts)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	shutDown := func() {
		s.Shutdown()
		s.WaitForShutdown()
		_ = os.RemoveAll(dir)
	}
	s.Start()
	if !s.ReadyForConnections(startTime) {
		shutDown()
		return nil, errors.New("the NATS server did not start")
	}
	q, err := connect("", func(o *nats.Options) error {
		o.InProcessServer, o.Token, o.Timeout = s, opts.Authorization, startTime
		return nil
	})
	if err != nil {
		shutDown()
		return nil, err
	}
	q.server, q.shutDown = s, shutDown
	return q, nil
}

// URL returns the address at which others join a queue made by Listen.
func (q *Queue) URL() string {
	scheme, _, _ := strings.Cut(q.server.ClientURL(), "://")
	return scheme + "://" + q.server.Addr().String()
}

// Close sends what is pending and leaves. It stops the server if that is this process's.
func (q *Queue) Close() {
	_ = q.conn.FlushTimeout(time.Second) // the server may be gone
	q.conn.Close()
	if q.server != nil {
		q.shutDown()
	}
}
