version: v2
modules:
  - path: proto
  - path: .protodeps
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # The AIPs have methods return the resource or an Operation itself.
    - RPC_RESPONSE_STANDARD_NAME
    - RPC_REQUEST_RESPONSE_UNIQUE
    # Users type enum values, so they are short, as in GKE.
    - ENUM_VALUE_PREFIX
  ignore:
    - .protodeps
  ignore_only:
    # Specs keep Google's names for enum values.
    ENUM_ZERO_VALUE_SUFFIX:
      - proto/windlass/gke
breaking:
  use:
    - FILE
  ignore:
    - .protodeps
