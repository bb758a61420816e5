package daemon

import (
	"context"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"kanat/bridge/gateway"
)

// prepareGateway does all that can fail about the gateway's next config, and returns the function
// that puts it to use.
func (d *daemon) prepareGateway(next *systems) (use func(), err error) {
	if next.config.Gateway == nil {
		return d.closeGateway, nil
	}
	server := d.gateway
	if server == nil {
		if server, err = gateway.Listen(next.config.Gateway.Listen, d.gatewayMetrics, d.log, next.expiry("gateway", "gateway")); err != nil {
			return nil, err
		}
	}
	if use, err = server.Prepare(next.config, next.nats); err == nil {
		d.gateway = server
	} else if server != d.gateway {
		server.Close()
	}
	return use, err
}

func (d *daemon) closeGateway() {
	if d.gateway != nil {
		d.gateway.Close()
		d.gateway = nil
		d.metrics.CertificateExpiry.DeletePartialMatch(prometheus.Labels{"system": "gateway"})
	}
}

func (c *Console) checkGateway(ctx context.Context, connect bool) RouteReport {
	streams := c.config.GatewayStreams()
	report := RouteReport{
		Name: "(gateway)", From: "WebSocket clients at " + c.config.Gateway.Listen, To: "the streams " + strings.Join(streams, ", "),
		Guarantee: "a publish is stored once within the stream's duplicate window; a subscription misses nothing that is still stored",
	}
	if report.add(nil, gateway.Check(c.config, connect)); len(streams) == 0 {
		report.To = "no stream, since gateway.acl grants nothing"
	}
	if connect {
		report.add(nil, c.nats.InspectGateway(ctx))
	}
	return report
}
