package logging

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func start(t *testing.T, stderr io.Writer, cfg config.Server) (*Logs, *logrus.Logger) {
	log := logrus.New()
	log.Out = stderr
	logs := Start(log)
	t.Cleanup(func() { signal.Stop(logs.hangups) })
	if err := logs.Configure(&cfg); err != nil {
		t.Fatal(err)
	}
	return logs, log
}

func read(dir, name string) string {
	content, _ := os.ReadFile(filepath.Join(dir, "railyard", name))
	return string(content)
}

func TestAStalledOutputIsToldWhatItMissed(t *testing.T) {
	reader, writer := io.Pipe()
	defer reader.Close()
	logs, log := start(t, writer, config.Server{LogLevel: logrus.InfoLevel})
	const entries = 3 * queuedEntries
	for range entries {
		log.Info("line")
	}
	logs.Close() // which must not wait for the reader either

	lines, seen := bufio.NewScanner(reader), 0
	for lines.Scan() && strings.Contains(lines.Text(), "msg=line") {
		seen++
		if seen == queuedEntries {
			log.Info("after the stall")
		}
	}
	if want := fmt.Sprint("entries=", entries-seen); !strings.HasSuffix(lines.Text(), want) {
		t.Errorf("after %d of %d entries came %q", seen, entries, lines.Text())
	}
}

func TestEngineFileGetsEverythingAndTheServerLogItsLevel(t *testing.T) {
	dir := t.TempDir()
	logs, _ := start(t, io.Discard, config.Server{LogLevel: logrus.WarnLevel, LogFile: dir + "/server.log"})
	engine, err := logs.ForEngine(1, dir+"/engine.log")
	if err != nil {
		t.Fatal(err)
	}
	engine.Debug("frame")
	engine.Info("chatter")
	engine.Warn("trouble")
	logs.Close()
	if got := read(dir, "engine.log"); strings.Count(got, "engine=1\n") != 3 {
		t.Errorf("the engine's file has:\n%s", got)
	}
	if got := read(dir, "server.log"); strings.Count(got, "\n") != 1 || !strings.Contains(got, "trouble engine=1") {
		t.Errorf("the server's file has:\n%s", got)
	}
}

func TestSIGHUPReopensEveryFile(t *testing.T) {
	dir := t.TempDir()
	logs, _ := start(t, io.Discard, config.Server{LogLevel: logrus.InfoLevel, LogFile: dir + "/server.log"})
	engine, err := logs.ForEngine(0, dir+"/engine.log")
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(dir+"/railyard", dir+"/rotated"); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Kill(os.Getpid(), syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	testbed.WaitFor(t, "the new file", func() bool { return strings.Contains(read(dir, "server.log"), "reopened") })
	engine.Info("afterwards")
	logs.Close()
	if !strings.Contains(read(dir, "engine.log"), "afterwards") {
		t.Error("the engine's file was not reopened")
	}
}

func TestAFileOfBothServerAndEngineGetsAnEntryOnce(t *testing.T) {
	dir := t.TempDir()
	logs, _ := start(t, io.Discard, config.Server{LogLevel: logrus.InfoLevel, LogFile: dir + "/all.log"})
	engine, err := logs.ForEngine(0, dir+"//all.log")
	if err != nil {
		t.Fatal(err)
	}
	engine.Info("once")
	logs.Close()
	if got := read(dir, "all.log"); strings.Count(got, "once") != 1 {
		t.Errorf("the file has:\n%s", got)
	}
}
