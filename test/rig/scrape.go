package rig

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// Get returns the status and body of a page.
func Get(ctx context.Context, url string) (int, string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.StatusCode, string(body), err
}

// Metrics is one scrape: each series, as Prometheus's text format writes it, with its value.
type Metrics map[string]float64

// Scrape reads /metrics at an address.
func Scrape(ctx context.Context, address string) (Metrics, error) {
	_, body, err := Get(ctx, "http://"+address+"/metrics")
	if err != nil {
		return nil, err
	}
	metrics := Metrics{}
	for line := range strings.Lines(body) {
		if space := strings.LastIndexByte(line, ' '); space > 0 && line[0] != '#' {
			if metrics[line[:space]], err = strconv.ParseFloat(strings.TrimSpace(line[space:]), 64); err != nil {
				return nil, fmt.Errorf("scrape %s: %w", address, err)
			}
		}
	}
	return metrics, nil
}

// Select returns the values of a metric's series that have all the labels, written as name="value".
func (m Metrics) Select(name string, labels ...string) []float64 {
	var values []float64
	for series, value := range m {
		family, written, _ := strings.Cut(series, "{")
		if family == name && !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(written, label) }) {
			values = append(values, value)
		}
	}
	return values
}

// Sum adds up what [Metrics.Select] returns.
func (m Metrics) Sum(name string, labels ...string) (sum float64) {
	for _, value := range m.Select(name, labels...) {
		sum += value
	}
	return sum
}
