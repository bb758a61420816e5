package rig

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"time"
)

// StartApicurio starts Apicurio Registry, as test/registry/pom.xml unpacks it, with its storage in
// memory. It returns the address of its Confluent-compatible API.
func StartApicurio(ctx context.Context, folder, dir string) (string, *Process, error) {
	address := FreeAddress()
	port := func(address string) string { return address[strings.IndexByte(address, ':')+1:] }
	process, err := StartProcess(filepath.Join(dir, "apicurio.log"), "java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
		"-Dquarkus.http.host=127.0.0.1", "-Dquarkus.http.port="+port(address),
		"-Dquarkus.management.host=127.0.0.1", "-Dquarkus.management.port="+port(FreeAddress()),
		"-jar", filepath.Join(folder, "apicurio-registry-app-3.0.9-runner.jar"))
	if err != nil {
		return "", nil, err
	}
	url := "http://" + address + "/apis/ccompat/v7"
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	err = Until(ctx, func() error {
		if !process.Running() {
			cancel()
		}
		status, _, err := Get(ctx, url+"/subjects")
		if err == nil && status != http.StatusOK {
			return fmt.Errorf("it answers %d", status)
		}
		return err
	})
	if err != nil {
		process.Kill()
		return "", nil, fmt.Errorf("start Apicurio Registry: %w\n%s", err, process.Output())
	}
	return url, process, nil
}
