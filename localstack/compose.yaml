# The stock image, for `localstack/run --docker`. It has not been run: xgsi is developed without Docker.
services:
  localstack:
    image: localstack/localstack:4.14.0
    ports:
      - "127.0.0.1:${XGSI_LOCALSTACK_PORT:-4566}:4566"
    environment:
      DISABLE_EVENTS: "1"
      SQS_ENDPOINT_STRATEGY: "off"
    volumes:
      # LocalStack starts a container for each function.
      - /var/run/docker.sock:/var/run/docker.sock
