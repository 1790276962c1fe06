# "make help" lists the targets. ARGS goes to the command behind a target.

GOVULNCHECK := golang.org/x/vuln/cmd/govulncheck@v1.10.0
MODULES := $(patsubst %/go.mod,%,$(shell find . -name go.mod -not -path '*/node_modules/*'))
FUZZTIME ?= 10m
SEED ?= 1
SEEDS ?= 5000
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64 windows-arm64
DIST ?= dist

.PHONY: build dist test race lint installs interop pauses differential zookeeper upgrade browser flood chaos soak broken-rules saturation fuzz vuln bench help

build: ## Build bin/tidemark
	CGO_ENABLED=0 go build -trimpath -buildvcs=auto -o bin/tidemark ./cmd/tidemark

dist: ## Build an archive for each of PLATFORMS, and their checksums, in dist/
	.ci/dist $(DIST) $(PLATFORMS)

test: ## Run the tests that need only Go
	go test $(ARGS) ./...

race: ## Run them under the race detector
	CGO_ENABLED=1 go test -race -vet=off -short $(ARGS) ./...

lint: ## Lint the Go code of every module
	set -e; for module in $(MODULES); do \
		(cd $$module && "$(CURDIR)/.ci/golangci-lint" run --allow-parallel-runners ./...); \
	done

installs: ## Test the release archive, an install from a clone, and deploy/
	.ci/tagged dist $(ARGS)

interop: ## Test with Kafka's clients and tools (needs java, mvn, python3, node, kcat)
	.ci/tagged interop $(ARGS)

pauses: ## Measure each client's pause after kill -9 of a leader (needs what interop does)
	cd test/interop && go test -count=1 -tags interop -timeout 1h -run MeasureThePause -pauses 5 $(ARGS)

differential: ## Send the same requests to Tidemark and Kafka (ARGS='-seeds 100')
	cd test/interop && go test -count=1 -tags interop -timeout 1h ./differential $(ARGS)

zookeeper: ## Test on a real ZooKeeper (needs Debian's zookeeper package)
	.ci/tagged zookeeper $(ARGS)

upgrade: ## Roll clusters from the last release to this code (needs the git history, zookeeper)
	.ci/tagged upgrade $(ARGS)

browser: ## Test the console in a real browser (needs chromium)
	.ci/tagged browser $(ARGS)

flood: ## Flood a node that has 512 MiB with misbehaving clients (Linux)
	.ci/tagged flood -run 512MiB $(ARGS)

chaos: ## Break real clusters under load for 30 minutes (needs Linux, ip, zookeeper; ARGS='-seed 7')
	go test -count=1 -tags chaos -timeout 0 -v ./test/chaos -duration 30m -seed 0 $(ARGS)

soak: ## Simulate SEEDS clusters under faults, from SEED on
	cd test/sim && go test -timeout 0 -run TestSeeds -seed $(SEED) -seeds $(SEEDS) $(ARGS)

broken-rules: ## Break each safety rule in turn, and see the simulation catch it
	cd test/sim && go test -timeout 0 -run TestBrokenRulesAreCaught -break-rules $(ARGS)

saturation: ## Run real nodes for ten minutes with no processor time to spare (Linux)
	cd test/saturation && go test -v -timeout 0 -for 10m $(ARGS)

fuzz: ## Run each fuzz target for FUZZTIME
	set -e; grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | while IFS=': ' read -r file _ name; do \
		(cd "$$(dirname "$$file")" && go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) .); \
	done

vuln: ## Look for known vulnerabilities in the dependencies (needs the internet)
	go run $(GOVULNCHECK) ./...

bench: ## Measure Tidemark beside Kafka (needs java and mvn; ARGS="--rows main", or --help)
	go run ./bench $(ARGS)

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.* ## /\1\t/p' $(MAKEFILE_LIST) | expand -t 14
