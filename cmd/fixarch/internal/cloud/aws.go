package cloud

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/aws/aws-sdk-go-v2/service/ecr/types"
	"github.com/aws/smithy-go/logging"
	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/fixarch/fixarch/internal/ecrhost"
)

// ecrClient talks to the registry's own region.
func (k Keychain) ecrClient(ctx context.Context, host ecrhost.Host) (*ecr.Client, error) {
	options := []func(*config.LoadOptions) error{config.WithRegion(host.Region), config.WithLogger(logging.Nop{})}
	if host.FIPS {
		options = append(options, config.WithUseFIPSEndpoint(aws.FIPSEndpointStateEnabled))
	}
	if k.client != nil {
		options = append(options, config.WithHTTPClient(k.client))
	}
	settings, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return nil, err
	}
	return ecr.NewFromConfig(settings), nil
}

// ecr asks for a password.
func (k Keychain) ecr(ctx context.Context, host string) (login authn.AuthConfig, err error) {
	registry, _ := ecrhost.Parse(host)
	client, err := k.ecrClient(ctx, registry)
	if err != nil {
		return login, err
	}
	answer, err := client.GetAuthorizationToken(ctx, &ecr.GetAuthorizationTokenInput{})
	if err != nil {
		return login, err
	}
	if len(answer.AuthorizationData) == 0 {
		return login, errors.New("ECR gave no password")
	}
	decoded, err := base64.StdEncoding.DecodeString(aws.ToString(answer.AuthorizationData[0].AuthorizationToken))
	login.Username, login.Password, _ = strings.Cut(string(decoded), ":")
	if err != nil || login.Password == "" {
		return login, errors.New("ECR gave a password that cannot be read")
	}
	return login, nil
}

// CreateRepository makes a repository on ECR, with ECR's default settings. Another run may have made it meanwhile.
func (k Keychain) CreateRepository(ctx context.Context, host, repository string) error {
	registry, ok := ecrhost.Parse(host)
	if !ok {
		return fmt.Errorf("%s is not a host of ECR", host)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	client, err := k.ecrClient(ctx, registry)
	if err == nil {
		input := &ecr.CreateRepositoryInput{RegistryId: &registry.Account, RepositoryName: &repository}
		_, err = client.CreateRepository(ctx, input)
	}
	if err == nil || errors.As(err, new(*types.RepositoryAlreadyExistsException)) {
		return nil
	}
	return fmt.Errorf("%s; create it yourself, or give fixarch an AWS identity that may ecr:CreateRepository",
		summary(err))
}
