package cloud

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

const (
	ecrRegistry = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"
	acrRegistry = "example.azurecr.io"
	podToken    = "the-pods-own-token-0123456789abcdefghijklmnop"
)

// standIn plays every cloud's services, which cannot be had. As the keychain's transport it answers for any host
// with no network between. Google's metadata client takes no transport, so that one reaches it on loopback.
type standIn struct {
	*http.ServeMux
	t   *testing.T
	dir string
}

func (s standIn) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	served := r.Clone(r.Context())
	served.Host = r.URL.Host
	s.ServeHTTP(answer, served)
	response := answer.Result()
	response.Request = r
	return response, nil
}

func newStandIn(t *testing.T) standIn {
	s := standIn{http.NewServeMux(), t, t.TempDir()}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	for _, variable := range os.Environ() {
		key, _, _ := strings.Cut(variable, "=")
		prefix, _, _ := strings.Cut(key, "_")
		if slices.Contains([]string{"AWS", "AZURE", "GOOGLE", "CLOUDSDK", "IDENTITY", "MSI", "IMDS"}, prefix) {
			t.Setenv(key, "")
			Check(os.Unsetenv(key))
		}
	}
	WriteFiles(s.dir, Data("token", []byte(podToken)))
	s.setenv("HOME", s.dir, "PATH", s.dir, "GCE_METADATA_HOST", server.Listener.Addr().String(),
		"AWS_EC2_METADATA_SERVICE_ENDPOINT", server.URL, "AWS_MAX_ATTEMPTS", "1",
		"AWS_CONFIG_FILE", filepath.Join(s.dir, "none"), "AWS_SHARED_CREDENTIALS_FILE", filepath.Join(s.dir, "none"),
		"IDENTITY_ENDPOINT", server.URL+"/managed-identity", "IDENTITY_HEADER", "proof")
	return s
}

func (s standIn) setenv(pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		s.t.Setenv(pair[0], pair[1])
	}
}

// answer serves a pattern if the request, headers and form together, has every wanted text.
func (s standIn) answer(pattern, body string, wanted ...string) {
	s.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if r.Body != nil {
			Check(r.ParseForm())
		}
		request := fmt.Sprint(r.Header, r.Form, r.URL.Query())
		for _, text := range wanted {
			if !strings.Contains(request, text) {
				s.t.Errorf("%s: %q is missing from %s", pattern, text, request)
			}
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(body))
	})
}

func (s standIn) resolve(host string) (authn.Authenticator, error) {
	return Keychain{&http.Client{Transport: s}}.Resolve(Must(name.NewRegistry(host)))
}

func (s standIn) expect(host, want string) {
	s.t.Helper()
	found, err := s.resolve(host)
	if err != nil {
		s.t.Fatal(err)
	}
	if login := Must(found.Authorization()); login.Username+":"+login.Password != want {
		s.t.Errorf("%s: got %+v, want %s", host, login, want)
	}
}

func (s standIn) serveECR() {
	password := base64.StdEncoding.EncodeToString([]byte("AWS:ecr-password"))
	s.answer("POST api.ecr.eu-west-1.amazonaws.com/", `{"authorizationData":[{"authorizationToken":"`+password+`"}]}`,
		"GetAuthorizationToken", "Credential=KEYID/", "/eu-west-1/ecr/", "session")
}

func TestECRFromAServiceAccountsRole(t *testing.T) {
	s := newStandIn(t)
	s.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/mirror",
		"AWS_WEB_IDENTITY_TOKEN_FILE", filepath.Join(s.dir, "token"))
	s.answer("POST sts.eu-west-1.amazonaws.com/", `<AssumeRoleWithWebIdentityResponse>
<AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>KEYID</AccessKeyId><SecretAccessKey>key</SecretAccessKey>
<SessionToken>session</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration></Credentials>
</AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`, podToken, "role/mirror")
	s.serveECR()
	s.expect(ecrRegistry, "AWS:ecr-password")
}

func TestECRFromAPodIdentity(t *testing.T) {
	s := newStandIn(t)
	s.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT")+"/agent",
		"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", filepath.Join(s.dir, "token"))
	s.answer("GET /agent", `{"AccessKeyId":"KEYID","SecretAccessKey":"key","Token":"session"}`, podToken)
	s.serveECR()
	s.expect(ecrRegistry, "AWS:ecr-password")
}

func TestECRInEveryPartition(t *testing.T) {
	password := base64.StdEncoding.EncodeToString([]byte("AWS:ecr-password"))
	for host, api := range map[string]string{
		"dkr-ecr.cn-north-1.on.amazonwebservices.com.cn": "cn-north-1.amazonaws.com.cn",
		"dkr.ecr.eusc-de-east-1.amazonaws.eu":            "eusc-de-east-1.amazonaws.eu",
		"dkr.ecr.us-iso-east-1.c2s.ic.gov":               "us-iso-east-1.c2s.ic.gov",
		"dkr.ecr.us-isob-east-1.sc2s.sgov.gov":           "us-isob-east-1.sc2s.sgov.gov",
		"dkr.ecr.eu-isoe-west-1.cloud.adc-e.uk":          "eu-isoe-west-1.cloud.adc-e.uk",
		"dkr.ecr.us-isof-south-1.csp.hci.ic.gov":         "us-isof-south-1.csp.hci.ic.gov",
	} {
		s := newStandIn(t)
		s.setenv("AWS_ACCESS_KEY_ID", "KEYID", "AWS_SECRET_ACCESS_KEY", "key")
		s.answer("POST api.ecr."+api+"/", `{"authorizationData":[{"authorizationToken":"`+password+`"}]}`)
		s.expect("123456789012."+host, "AWS:ecr-password")
	}
}

func TestARepositoryThatAnotherRunHasCreatedIsNoFailure(t *testing.T) {
	s := newStandIn(t)
	s.setenv("AWS_ACCESS_KEY_ID", "KEYID", "AWS_SECRET_ACCESS_KEY", "key")
	s.HandleFunc("POST api.ecr.eu-west-1.amazonaws.com/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"__type":"RepositoryAlreadyExistsException"}`, http.StatusBadRequest)
	})
	if err := (Keychain{&http.Client{Transport: s}}).CreateRepository(t.Context(), ecrRegistry, "app"); err != nil {
		t.Error(err)
	}
}

func TestArtifactRegistryFromTheMetadataService(t *testing.T) {
	s := newStandIn(t)
	s.answer("/computeMetadata/v1/instance/service-accounts/default/token",
		`{"access_token":"google-token","expires_in":3600}`, "Metadata-Flavor:[Google]")
	for _, host := range []string{"europe-west1-docker.pkg.dev", "docker.us-east1.rep.pkg.dev", "gcr.io", "eu.gcr.io"} {
		s.expect(host, "oauth2accesstoken:google-token")
	}
}

func TestArtifactRegistryFromARunnersFederatedIdentity(t *testing.T) {
	s := newStandIn(t)
	WriteFiles(s.dir, Data("google.json", fmt.Appendf(nil, `{"type":"external_account","audience":"pool",
"subject_token_type":"urn:ietf:params:oauth:token-type:jwt","token_url":"https://sts.invalid/token",
"credential_source":{"file":%q}}`, filepath.Join(s.dir, "token"))))
	s.setenv("GOOGLE_APPLICATION_CREDENTIALS", filepath.Join(s.dir, "google.json"))
	s.answer("POST sts.invalid/token", `{"access_token":"federated","expires_in":3600}`, podToken)
	s.expect("us-docker.pkg.dev", "oauth2accesstoken:federated")
}

func (s standIn) serveACR() {
	s.answer("POST "+acrRegistry+"/oauth2/exchange", `{"refresh_token":"refresh"}`, "entra-token", acrRegistry)
}

func TestACRFromAManagedIdentity(t *testing.T) {
	s := newStandIn(t)
	token := fmt.Sprintf(`{"access_token":"entra-token","expires_on":"%d"}`, time.Now().Add(time.Minute).Unix())
	s.answer("GET /managed-identity", token, "proof", "containerregistry.azure.net")
	s.serveACR()
	s.expect(acrRegistry, acrUser+":refresh")
	const regional = "example.eastus2.geo.azurecr.io"
	s.answer("POST "+regional+"/oauth2/exchange", `{"refresh_token":"regional"}`, "entra-token", regional)
	s.expect(regional, acrUser+":regional")
}

func TestACRFromAWorkloadIdentity(t *testing.T) {
	s := newStandIn(t)
	const host = "login.microsoftonline.com"
	s.setenv("AZURE_CLIENT_ID", "client", "AZURE_TENANT_ID", "tenant",
		"AZURE_FEDERATED_TOKEN_FILE", filepath.Join(s.dir, "token"))
	s.answer("GET "+host+"/", fmt.Sprintf(`{"authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token",
"issuer":"%[1]s/v2.0","tenant_discovery_endpoint":"%[1]s/discovery"}`, "https://"+host+"/tenant"))
	s.answer("POST "+host+"/tenant/token", `{"access_token":"entra-token","expires_in":3600}`, podToken, acrScope)
	s.serveACR()
	s.expect(acrRegistry, acrUser+":refresh")
}

func TestOtherHostsGetNoIdentity(t *testing.T) {
	s := newStandIn(t)
	s.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was asked for", r.URL) })
	for _, host := range []string{
		"docker.io", "public.ecr.aws", ecrRegistry + ".example.com", "x" + ecrRegistry, ecrRegistry + ":5000",
		"gcr.io.example.com", "notgcr.io", "us-docker.pkg.dev.example.com", "azurecr.io", acrRegistry + ".example.com",
		"npm.us-east1.rep.pkg.dev", "example.eastus2.data.azurecr.io", "123456789012.dkr.ecr.eu-west-1.example.eu",
	} {
		if found, err := s.resolve(host); found != authn.Anonymous || err != nil {
			t.Errorf("%s gives %v, %v", host, found, err)
		}
	}
}

func TestAFailureSaysWhichCloudAndShowsNoToken(t *testing.T) {
	s := newStandIn(t)
	s.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "cannot use "+podToken, http.StatusBadRequest)
	})
	for host, cloud := range map[string]string{ecrRegistry: "AWS", "gcr.io": "Google Cloud", acrRegistry: "Azure"} {
		_, err := s.resolve(host)
		text := fmt.Sprint(err)
		if !strings.Contains(text, "no "+cloud+" identity") || strings.Contains(text, podToken) {
			t.Errorf("%s: %v", host, err)
		}
	}
}
