// Package browser opens the HTML reports in headless Chromium.
package browser

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"
)

//go:embed probe.html
var probe []byte

// view is what probe.html saw.
type view struct {
	Title, Text     string
	Tags            []string
	Scripts         int
	Dark, Overflows bool
	Contrast        float64    // the lowest, as WCAG defines it
	Totals          []string   // the rows of the table that the page starts with
	Rows            [][]string // visible in the open heat map
	AfterMore       int        // rows after a click on "Show more"
	Found           []string   // rows after a search
	Plots           []plot
}

// plot is a chart as it was drawn.
type plot struct {
	Title, Top string
	Times      []string
	Lines      [][]int // each one's height in percent, in the middle of each quarter of the time
}

func findBrowser(t *testing.T) string {
	t.Helper()
	for _, name := range []string{cmp.Or(os.Getenv("CHROMIUM"), "chromium"), "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Fatal("there is no browser; install Chromium or Chrome, or set CHROMIUM to its path")
	return ""
}

// open shows a page in the light or dark scheme. The test fails if the page asks for anything else.
func open(t *testing.T, page []byte, scheme, search string) view {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/probe":
			_, _ = w.Write(probe)
		case "/page":
			_, _ = w.Write(page)
		case "/favicon.ico": // the probe's
		default:
			t.Errorf("the page asked for %s", r.URL)
		}
	}))
	defer server.Close()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir=" + t.TempDir(), "--enable-logging=stderr", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root otherwise
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, findBrowser(t), append(args, server.URL+"/probe?"+url.Values{"scheme": {scheme}, "search": {search}}.Encode())...)
	var log bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &log, 10*time.Second
	dom, err := cmd.Output()
	result := regexp.MustCompile(`<pre id="result">(.+?)</pre>`).FindSubmatch(dom)
	if err != nil || result == nil {
		t.Fatalf("the browser gave no result: %v\n%s", err, &log)
	}
	// Script errors, and requests that the page's own policy blocked, show in the console.
	if line := regexp.MustCompile(`.*:CONSOLE.*`).Find(log.Bytes()); line != nil {
		t.Errorf("the console says: %s", line)
	}
	var v view
	if err := json.Unmarshal([]byte(html.UnescapeString(string(result[1]))), &v); err != nil {
		t.Fatal(err)
	}
	if v.Dark != (scheme == "dark") || v.Contrast < 4.5 || v.Overflows {
		t.Errorf("in the %s scheme: dark %t, contrast %.1f, wider than the window %t", scheme, v.Dark, v.Contrast, v.Overflows)
	}
	return v
}
