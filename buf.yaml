version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENT_FIELD
    - COMMENT_MESSAGE
    - COMMENT_RPC
    - COMMENT_SERVICE
  # An RPC returns the resource itself, such as a Job, so that it has the same shape as on REST.
  except:
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
  # Label and annotate take the same message, as do a list and its stream.
  ignore_only:
    RPC_REQUEST_STANDARD_NAME:
      - proto/karmada/gateway/v1/resources.proto
      - proto/karmada/gateway/v1/writes.proto
breaking:
  use:
    - FILE
