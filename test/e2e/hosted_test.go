package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// In this file Distribution is real. What stands before it plays a proxy or a hosted registry, which cannot be had.

func withLargeLayer(seed byte) Manifest {
	noise := Noise(seed, 600_000)
	return right(amd64, Data("noise", noise))
}

func TestLayersPassAProxysLimitInChunks(t *testing.T) {
	w := newWorld(t)
	source := w.up.Push("app:1", withLargeLayer(1))
	w.mirror.SetHook(fake.LimitingBodies(100_000))
	w.config("images: ${UP}/app:1")
	w.run(0, "publish")
	equal(w, "downloads", count(w.up.Requests(), "GET", source.Blobs[1].Digest.Encoded()), 1)
	w.run(0, "verify")

	// Of every four chunks, one is lost and one loses its answer. That is more failures than one request may have.
	var chunks atomic.Int64
	w.mirror.SetHook(when(func(response http.ResponseWriter, r *http.Request, registry http.Handler) {
		switch chunks.Add(1) % 4 {
		case 2:
			recorded(r, registry)
			response.WriteHeader(http.StatusBadGateway)
		case 0:
			response.WriteHeader(http.StatusBadGateway)
		default:
			registry.ServeHTTP(response, r)
		}
	}, "PATCH"))
	w.up.Push("app:1", withLargeLayer(2))
	w.config("images: ${UP}/app:1", "registries: {host: '${MIRROR}', chunk-size: 32KiB}")
	w.mirror.Requests()
	w.run(0, "publish")
	equal(w, "sessions for the layer and the config", count(w.mirror.Writes(), "POST"), 2)
	equal(w, "it went in chunks", chunks.Load() > 18, true)
	w.run(0, "verify")
}

func TestAttestationsAreLeftOutForARegistryThatRefusesThem(t *testing.T) {
	w := newWorld(t)
	image := right(amd64)
	w.up.Push("app:1", List(image, right(arm64), image.Attestation()))
	w.mirror.SetHook(fake.RefusingAttestations())
	w.signed("images: ${UP}/app:1")
	w.has(w.run(3, "publish"), "`attestations: false`")
	w.signed("attestations: false", "images: ${UP}/app:1")
	w.run(0, "publish")
	equal(w, "labels", labels(w.mirror.Pull("app:1")), "amd64 arm64")
	w.run(0, "verify")
	w.noWrites(0, "publish")
}

func TestAWrongPasswordIsNotSentForEveryTag(t *testing.T) {
	w := newWorld(t)
	guarded := w.newRegistry(w.passwordSetting())
	var sent atomic.Int64
	guarded.SetHook(func(response http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.Header.Get("Authorization") != "" {
			sent.Add(1)
		}
		registry.ServeHTTP(response, r)
	})
	var tags []string
	for i := range 10 {
		tags = append(tags, fmt.Sprint(i))
		w.up.Push("app:"+tags[i], healthy(""))
	}
	w.setenv("MIRROR="+guarded.Host,
		fmt.Sprintf(`DOCKER_AUTH_CONFIG={"auths":{%q:{"username":"robot","password":"outdated"}}}`, guarded.Host))
	w.config("images: {source: '${UP}/app', tags: [" + strings.Join(tags, ", ") + "]}")
	w.has(w.run(3, "publish"), "not tried again", "docker login")
	equal(w, "tries", sent.Load(), 2)
}

// The AWS SDK is real too. The host's name is never looked up: a proxy on loopback answers for it.
func TestRepositoriesAreCreatedOnECR(t *testing.T) {
	w := newWorld(t)
	const host = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"
	var created sync.Map
	var calls atomic.Int64
	api := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		var input struct{ RegistryID, RepositoryName string }
		Check(json.NewDecoder(r.Body).Decode(&input))
		w.has(r.Header, ".CreateRepository", "Credential=KEYID/", "/eu-west-1/ecr/")
		equal(w, "the account", input.RegistryID, "123456789012")
		calls.Add(1)
		if input.RepositoryName == "k8s/forbidden" {
			http.Error(response, `{"__type":"AccessDeniedException","message":"not for you"}`, http.StatusBadRequest)
			return
		}
		created.Store(input.RepositoryName, true)
		_, _ = response.Write([]byte("{}"))
	}))
	defer api.Close()
	w.mirror.SetHook(func(response http.ResponseWriter, r *http.Request, registry http.Handler) {
		equal(w, "the host", r.Host, host)
		parts := strings.Split(r.URL.Path, "/")
		if len(parts) > 4 {
			if _, exists := created.Load(parts[2] + "/" + parts[3]); !exists {
				refuse(response, http.StatusNotFound, "NAME_UNKNOWN", "The repository does not exist in the registry")
				return
			}
		}
		registry.ServeHTTP(response, r)
	})
	w.setenv("MIRROR="+host+"/k8s", "HTTP_PROXY=http://"+w.mirror.Host, "AWS_ENDPOINT_URL="+api.URL,
		"AWS_ACCESS_KEY_ID=KEYID", "AWS_SECRET_ACCESS_KEY=key", "AWS_EC2_METADATA_DISABLED=true")
	w.up.Push("app:1", mislabelled(""))
	const images = "images: {source: '${UP}/app:1', names: [first, second]}"
	w.config(images, "registries: {host: "+host+", plain-http: true}")
	w.has(w.run(3, "publish"), "`create-repositories: true`")

	const creating = "registries: {host: " + host + ", plain-http: true, create-repositories: true}"
	w.config(images, creating)
	w.run(0, "plan")
	equal(w, "calls before a publish", calls.Load(), 0)
	w.run(0, "publish")
	w.run(0, "verify")
	w.noWrites(0, "publish", "--recheck")
	equal(w, "calls", calls.Load(), 2)

	w.config("images: {source: '${UP}/app:1', names: forbidden}", creating)
	w.has(w.run(3, "publish"), "not for you", "ecr:CreateRepository")
}
