package signing

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	openapi "github.com/go-openapi/runtime/client"
	"github.com/go-openapi/strfmt"
	rekor "github.com/sigstore/rekor/pkg/generated/client"
	"github.com/sigstore/rekor/pkg/generated/client/tlog"
)

// openLog connects to Rekor. It asks for the log's state, so that a wrong address shows before anything is pushed.
func openLog(ctx context.Context, address string, client *http.Client) (*rekor.Rekor, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, logError(err)
	}
	log := rekor.New(openapi.NewWithClient(u.Host, "/"+u.Path, []string{u.Scheme}, client), strfmt.Default)
	_, err = log.Tlog.GetLogInfo(tlog.NewGetLogInfoParamsWithContext(ctx))
	return log, logError(err)
}

func logError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the transparency log failed: %w; check signing.rekor", err)
}
