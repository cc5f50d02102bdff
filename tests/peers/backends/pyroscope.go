package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"
	"github.com/google/pprof/profile"
	pprofv1 "github.com/grafana/pyroscope/api/gen/proto/go/google/v1"
	pushv1 "github.com/grafana/pyroscope/api/gen/proto/go/push/v1"
	"github.com/grafana/pyroscope/api/gen/proto/go/push/v1/pushv1connect"
	"google.golang.org/protobuf/proto"
)

const (
	bytesPerSecond = 4 << 20
	burstBytes     = 2 << 20
)

// pyroscope has multi-tenancy on.
type pyroscope struct {
	sync.Mutex
	allowance float64
	refilled  time.Time
	seen      map[string]bool
}

func servePyroscope(listener net.Listener) error {
	routes := http.NewServeMux()
	routes.Handle(pushv1connect.NewPusherServiceHandler(&pyroscope{seen: map[string]bool{}}))
	return http.Serve(listener, routes)
}

func (s *pyroscope) Push(_ context.Context, request *connect.Request[pushv1.PushRequest]) (*connect.Response[pushv1.PushResponse], error) {
	s.Lock()
	defer s.Unlock()
	tenant := request.Header().Get("X-Scope-OrgID")
	if tenant == "" {
		return nil, connect.NewError(connect.CodeUnauthenticated, errors.New("no tenant"))
	}
	for _, series := range request.Msg.Series {
		for _, sample := range series.Samples {
			if code, err := s.ingest(tenant, series, sample.RawProfile); err != nil {
				log.Printf("refused (%s): %v", code, err)
				return nil, connect.NewError(code, err)
			}
		}
	}
	return connect.NewResponse(&pushv1.PushResponse{}), nil
}

func (s *pyroscope) ingest(tenant string, series *pushv1.RawProfileSeries, raw []byte) (connect.Code, error) {
	p, err := profile.ParseData(raw)
	if err != nil {
		return connect.CodeInternal, err
	}
	var plain bytes.Buffer
	if err := p.WriteUncompressed(&plain); err != nil {
		return connect.CodeInternal, err
	}
	if !s.allow(plain.Len()) {
		return connect.CodeResourceExhausted, errors.New("over the rate limit")
	}
	labels, err := pyroscopeLabels(series)
	// Unlike google/pprof, Pyroscope's own message refuses strings that are not UTF-8.
	if err = errors.Join(err, checkForPyroscope(p), proto.Unmarshal(plain.Bytes(), &pprofv1.Profile{})); err != nil {
		return connect.CodeInvalidArgument, err
	}
	labels["tenant"] = tenant
	// Queries count only one of the profiles that share a series and a millisecond.
	if identity := fmt.Sprint(labels, p.TimeNanos/1e6, profileType("", p, 0)); !s.seen[identity] {
		s.seen[identity] = true
		keep("pyroscope", labels, p, 1000)
	}
	return 0, nil
}

func (s *pyroscope) allow(size int) bool {
	s.allowance = min(burstBytes, s.allowance+time.Since(s.refilled).Seconds()*bytesPerSecond)
	s.refilled = time.Now()
	if float64(size) > s.allowance {
		return false
	}
	s.allowance -= float64(size)
	return true
}

func pyroscopeLabels(series *pushv1.RawProfileSeries) (map[string]string, error) {
	labels := map[string]string{}
	for _, label := range series.Labels {
		if len(label.Name) > 1024 || len(label.Value) > 2048 {
			return nil, fmt.Errorf("the label %s is too long", label.Name)
		}
		if err := addLabel(labels, label.Name, label.Value); err != nil {
			return nil, err
		}
	}
	if labels["service_name"] == "" {
		labels["service_name"] = "unknown_service"
	}
	if labels["__name__"] == "" || len(labels) > 30 {
		return nil, errors.New("no __name__, or over 30 labels")
	}
	return labels, nil
}

func checkForPyroscope(p *profile.Profile) error {
	if age := time.Since(time.Unix(0, p.TimeNanos)); age > time.Hour || age < -10*time.Minute {
		return fmt.Errorf("it is %s old", age)
	}
	if len(p.Sample) > 16000 {
		return errors.New("over 16000 samples")
	}
	for _, of := range p.SampleType {
		if strings.Contains(of.Type, "-") {
			return fmt.Errorf("the sample type %s has a hyphen", of.Type)
		}
	}
	for _, sample := range p.Sample {
		if len(sample.Label)+len(sample.NumLabel) > 100 {
			return errors.New("over 100 labels on a sample")
		}
	}
	return nil
}
