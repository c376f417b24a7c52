"""The Triton front end. cudalived runs it with the target's own Python: main.py REQUEST SITE CACHE.

REQUEST is a JSON file, SITE is the folder that holds the target's Triton, and CACHE is cudalive's
own. The reply is JSON on the standard output. protocol.py describes both.
"""

import json
import os
import site
import sys
import tempfile


def main(request_path: str, packages: str, cache: str) -> None:
    # Triton prints too, from Python and from C++, so all but the reply goes to standard error.
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    tempfile.gettempdir()

    # cudalive's installation may be read-only, so bytecode goes to its cache. Triton has its own.
    sys.pycache_prefix = os.path.join(cache, "bytecode")
    from protocol import Refusal, Reply, Request
    from target import Target

    with open(request_path, "rb") as file:
        request = Request(**json.load(file))
    reply = Reply()
    try:
        target = Target(request.pid)
        target.lend_environment()
        sys.path.insert(1, packages)
        site.addsitedir(packages)
        sys.pycache_prefix = None
        import triton  # noqa: F401

        sys.pycache_prefix = os.path.join(cache, "bytecode")
        from replace import serve

        sys.pycache_prefix = None
        serve(request, target, cache, reply)
    except Refusal as refusal:
        reply.error = refusal.as_json()
    json.dump(vars(reply), output)
    output.close()
    # An orderly shutdown of LLVM would only delay the result.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
