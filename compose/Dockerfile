# Debian's own Python, because its pyverbs is built for that one.
FROM debian:12.11-slim AS base
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
      python3 python3-pyverbs ibverbs-providers libibumad3 ldap-utils ca-certificates \
 && rm -rf /var/lib/apt/lists/*

FROM base AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY gridtide gridtide
COPY pipeline pipeline
COPY streams streams
RUN python3 -m venv --system-site-packages /opt/gridtide \
 && /opt/gridtide/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM base
COPY --from=build /opt/gridtide /opt/gridtide
RUN useradd --system --uid 10001 --create-home --home-dir /var/lib/gridtide gridtide
ENV PATH=/opt/gridtide/bin:$PATH
USER 10001
WORKDIR /var/lib/gridtide
ENTRYPOINT ["gridtide"]
CMD ["run"]
