package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nkeys"

	"kanat/test/rig"
)

func deployed(t *testing.T, path string) string {
	return string(must(os.ReadFile(filepath.Join("..", "..", path)))(t))
}

func TestEveryDashboardQueryHasDataFromTheDemo(t *testing.T) {
	s, binary := newSite(t), os.Getenv("KANAT_TEST_PROMETHEUS")
	if binary == "" {
		t.Skip("KANAT_TEST_PROMETHEUS is not set")
	}
	demo := must(rig.StartProcess(filepath.Join(s.dir, "demo.log"), filepath.Join(binaries, "kanat-lab"), "demo", "--keep"))(t)
	defer func() { s.check(demo.Stop(20 * time.Second)) }()
	s.until(func() error { return contains(demo.Output(), "Status page") })
	target, address := regexp.MustCompile(`Status page: http://(\S+)/`).FindStringSubmatch(demo.Output())[1], rig.FreeAddress()
	s.file("prometheus.yml", fmt.Sprintf("scrape_configs: [{job_name: kanat, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", target))
	defer must(rig.StartProcess(filepath.Join(s.dir, "prometheus.log"), binary, "--config.file="+filepath.Join(s.dir, "prometheus.yml"),
		"--storage.tsdb.path="+filepath.Join(s.dir, "data"), "--web.listen-address="+address))(t).Kill()

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	s.check(json.Unmarshal([]byte(deployed(t, "deploy/grafana/kanat.json")), &dashboard))
	queries := 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			query := strings.NewReplacer("$job", "kanat", "$route", ".+", "$__rate_interval", "1m").Replace(target.Expr)
			queries++
			s.until(func() error {
				_, body, err := rig.Get(s.ctx, "http://"+address+"/api/v1/query?query="+url.QueryEscape(query))
				return errors.Join(err, want(query+" gives a number: "+body, regexp.MustCompile(`"value":\[[\d.]+,"\d`).MatchString(body), true))
			})
		}
	}
	s.check(want("the dashboard has its queries", queries > 20, true))
	s.until(func() error { return contains(demo.Output(), "Still running") })

	// A misspelt metric would keep its alert quiet for ever. The demo has no certificates.
	metrics := must(rig.Scrape(s.ctx, target))(t)
	for _, name := range regexp.MustCompile(`kanat_\w+`).FindAllString(deployed(t, "deploy/prometheus/alerts.yaml"), -1) {
		s.check(want("the demo has "+name, len(metrics.Select(name)) > 0, name != "kanat_certificate_expiry_timestamp_seconds"))
	}
}

func TestEveryAlertHasARunbookEntryAndATest(t *testing.T) {
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(deployed(t, "deploy/prometheus/alerts.yaml"), -1)
	runbook, tests := deployed(t, "docs/runbook.md"), deployed(t, "deploy/prometheus/alerts_test.yaml")
	for _, alert := range alerts {
		if !strings.Contains(runbook, "\n## "+alert[1]+"\n") || !strings.Contains(tests, "alertname: "+alert[1]+"\n") {
			t.Errorf("%s lacks one of the two", alert[1])
		}
	}
	if entries := strings.Count(runbook, "\n## "); entries != len(alerts) {
		t.Errorf("%d entries for %d alerts", entries, len(alerts))
	}
}

func TestThePlantExampleCompilesAsWindowsSavesIt(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"kanat.yaml", "plant.proto"} {
		text := strings.NewReplacer("\n", "\r\n", "/etc/kanat/ca.pem", newPKI(t).path("ca.pem"), "/run/secrets/", "", "  audit:", "  аудит:").Replace(deployed(t, "deploy/plant/"+name))
		s.file(name, "\ufeff"+text)
	}
	s.file("kafka", "hunter1")
	s.file("kanat.nk", string(must(must(nkeys.CreateUser())(t).Seed())(t)))
	output, code := s.command("kanat", "check", "-c", "kanat.yaml")
	s.check(errors.Join(want(output, code, 0), contains(output, "аудит", "asutp_unit_*", "processings_control_topic")))
}
