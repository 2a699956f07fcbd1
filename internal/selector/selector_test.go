package selector

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestTagsAreOrderedAsAPersonReadsThem(t *testing.T) {
	for seed, ascending := range []string{
		"alpine-v9.5.0 alpine-v15 alpine-v15.9.1 alpine-v15.10.0",
		"3.4.6-debian-11-r90 3.4.6-debian-12-r9 3.4.6-debian-12-r24 3.4.10-debian-12-r0",
		"8u92-b14-jre 8u392-b08-jre 21_35-jre 21.0.9_10-jre 21.0.10_7-jre 21.0.10_11-jre",
		"1.0-dev 1.0-alpha.2 1.0-alpha.10 1.0-beta 1.0-M1 1.0-rc2 1.0-RC10 1.0-alpine 1.0 1.0-r1 1.0-2 1.0-10 1.0.0.1",
		"3.12.9-slim 3.13.0a6-slim 3.13.0b1-slim 3.13.0rc1-slim 3.13.0-slim",
		"1.1.1 1.1.1a 1.1.1w",
		"1.27-alpine3.9 1.27-alpine3.21",
		"v1.9.0-k3s2 v1.30.1-rc1-k3s1 v1.30.1-k3s1 v1.30.1-k3s10",
		"RELEASE.2023-12-09T18-17-51Z RELEASE.2024-01-05T09-00-00Z RELEASE.2024-01-05T22-17-24Z",
		"main-fe3a9c1-1700000000 main-4815162-1700000001 main-0a1b2c3-1700000002",
		"v1.2.3-9-gfe3a9c1 v1.2.3-10-g0a1b2c3",
		"20231231-fe3a9c1 20240101-0a1b2c3",
		"999 9999 10000 99999999999999999999999",
		"server-b999 server-b9999 server-b10234",
		"s390x-1.9 s390x-1.10", "ubi9-1.9 ubi9-1.10", "jdk9 jdk17 jdk21",
		"edge 20240101 3.9 3.21",
	} {
		want := strings.Fields(ascending)
		tags := slices.Clone(want)
		rand.New(rand.NewPCG(uint64(seed), 0)).Shuffle(len(tags), func(i, j int) { tags[i], tags[j] = tags[j], tags[i] })
		if got, _ := (Selector{Match: []string{".*"}}).Choose(tags); !slices.Equal(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
		got, err := Selector{Match: []string{".*"}, Latest: 1}.Choose(tags)
		if err != nil || !slices.Equal(got, want[len(want)-1:]) {
			t.Errorf("the latest of %s: got %s, %v", ascending, got, err)
		}
	}
}

func TestWhatASelectorChooses(t *testing.T) {
	const tags = "latest alpine 14.9-alpine 15-alpine 15.4 15.4-alpine 15.4-alpine3.18 15.4-fpm-alpine 15.4-dev 15.4-arm64 " +
		"16.0-rc1-alpine 16.0-rc1 16.0-rc2 17beta1-alpine jre-14.1 jre-15.2 15.0.1_9-jre 20240101 20240101-alpine"
	match := func(patterns ...string) []string { return patterns }
	for want, s := range map[string]Selector{
		"15-alpine 15.4-alpine 15.4-fpm-alpine": {Semver: ">=15", Match: match(".*-alpine")},
		"15-alpine 15.4-alpine 15.4":            {Semver: "~15", Match: match(`[\d.]+(-alpine)?`)},
		"15.4-alpine3.18":                       {Semver: ">=15", Match: match(`.*-alpine3\.\d+`)},
		"15.4":                                  {Semver: ">=15", Match: match(`1.*`)},
		"15.4-dev":                              {Semver: ">=15", Match: match(".*-dev")},
		"15.4-arm64":                            {Semver: ">=15", Match: match(`[\d.]+-[a-z0-9]+`), Exclude: match(".*alpine")},
		"16.0-rc2":                              {Semver: ">=16.0-rc2", Match: match(`.*-rc\d`)},
		"jre-15.2":                              {Semver: ">=15", Match: match("jre-.*")},
		"15.0.1_9-jre":                          {Semver: "15.0.1", Match: match(".*-jre")},
		"15.4-fpm-alpine":                       {Semver: ">=15", Match: match(".*-alpine"), Latest: 1},
		"15.4-alpine 15.4-fpm-alpine":           {Match: match(".*-alpine"), Latest: 2},
		"17beta1-alpine":                        {Match: match(`.*(beta\d|\.\d)-alpine`), Latest: 1},
		"20240101":                              {Semver: ">=20230101"},
		"20240101 15.4":                         {Semver: WithLongNumbers(">=15")},
		"17beta1-alpine 20240101-alpine 20240101": {Semver: WithLongNumbers(">=16.1-0"), Match: match(`20.*`, `17.*-alpine`)},
		"": {Semver: WithLongNumbers("<15")},
	} {
		got, err := s.Choose(strings.Fields(tags))
		if strings.Join(got, " ") != want || err != nil {
			t.Errorf("%+v: got %s, %v, want %s", s, got, err, want)
		}
	}
}

func TestLatestAloneTakesPlainVersions(t *testing.T) {
	for tags, want := range map[string]string{
		"latest 1.9 1.10 2.0-rc1 2.0-alpine 20240101": "1.10",
		"1.2.3 1.2.3.1":            "1.2.3.1",
		"8 21 20240101":            "21",
		"latest 9999 10000":        "10000",
		"20240101 20231231 latest": "20240101",
		"4815162 fe3a9c1":          "",
	} {
		if got, err := (Selector{Latest: 1}).Choose(strings.Fields(tags)); strings.Join(got, " ") != want || err != nil {
			t.Errorf("%s: got %s, %v, want %s", tags, got, err, want)
		}
	}
}

func TestLatestPrefersAReleaseToWhatOnlyResemblesOne(t *testing.T) {
	for want, others := range map[string]string{
		"21":             "8 17 20240101 v20240102 4815162",
		"5.0.14":         "5.0.13 5.0.14-32bit 5.0.14-1.rc1 5.0.14-0.dev.5 5.0.14-r0-dev",
		"v1.2.3":         "v1.2.2 v1.2.3-0.20240101120000-abcdef123456",
		"1.3.0":          "1.3.0-fe3a9c1 1.3.0-0a1b2c3",
		"1.2.4":          "1.2.3 2024_01_05 2024-01-06 3rdparty 123abc 9e1a345-12",
		"2024.1.5":       "2024.2.0b3 2024.2.0.dev202401 2024.2.0.CR1",
		"v1.2.3-fe3a9c1": "1.2.3-fe3a9c1 1.2.2-0a1b2c3",
		"25_36-jre":      "8u392-b08-jre 21.0.9_10-jre",
	} {
		got, err := Selector{Match: []string{".*"}, Latest: 1}.Choose(append(strings.Fields(others), want))
		if !slices.Equal(got, []string{want}) || err != nil {
			t.Errorf("%s beside %s: got %s, %v", want, others, got, err)
		}
	}
}

func TestLatestRefusesTagsThatHaveNoOrder(t *testing.T) {
	lists := [][]string{
		{"bookworm", "bullseye"}, {"1.2.3-fe3a9c1", "1.2.3-0a1b2c3", "1.2.2-9a9a9a9"}, {"pr-4711", "release-1.2"},
		{"4815162", "fe3a9c1"},
	}
	for _, form := range []string{"%.6s", "%.7s", "sha-%.7s", "main-%.8s-arm64", "%.40s", "2.1-g%.9s", "git%.7s"} {
		var commits []string
		for i := range 256 { // enough for some to be all digits
			commits = append(commits, fmt.Sprintf(form, fmt.Sprintf("%x", sha256.Sum256([]byte{byte(i)}))))
		}
		lists = append(lists, commits)
	}
	for _, tags := range lists {
		s := Selector{Match: []string{".*"}, Latest: 1}
		got, err := s.Choose(tags)
		if err == nil || !strings.Contains(err.Error(), "no order") || len(got) < 2 {
			t.Errorf("%s and others: got %s, %v", tags[0], got[len(got)-1], err)
		}
		s.Latest = len(tags)
		if _, err := s.Choose(tags); err != nil {
			t.Errorf("there is nothing to choose among %d tags, but: %v", len(tags), err)
		}
	}
}

func TestTheChoiceDoesNotDependOnTheOrderOfTheListing(t *testing.T) {
	pieces := strings.Fields("1 02 10 20240101 . . - - _ v rc a r alpine amd64 fe3a9c1 4815162")
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		tags := make([]string, 12)
		for i := range tags {
			for range 1 + random.IntN(6) {
				tags[i] += pieces[random.IntN(len(pieces))]
			}
		}
		reversed := slices.Clone(tags)
		slices.Reverse(reversed)
		for _, s := range []Selector{{Match: []string{".*"}}, {Latest: 2}, {Semver: ">=1", Match: []string{".*a.*"}, Latest: 2}} {
			if a, b := fmt.Sprint(s.Choose(tags)), fmt.Sprint(s.Choose(reversed)); a != b {
				t.Fatalf("%+v of %s: %s, and backwards %s", s, tags, a, b)
			}
		}
	}
}
