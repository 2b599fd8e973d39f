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
  ignore:
    - .protodeps
breaking:
  use:
    - FILE
  ignore:
    - .protodeps
