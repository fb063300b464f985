# Build from the repository's root: docker build -f deploy/Dockerfile -t protocall .
# For protocall-llm, add: --build-arg EXTRAS=[llm] --build-arg FETCH=--backbones
FROM python:3.11-slim
ARG EXTRAS=""
ARG FETCH=""
RUN --mount=type=bind,target=/source \
    cp -r /source /tmp/source \
    && pip install --no-cache-dir --constraint /tmp/source/constraints.txt "/tmp/source${EXTRAS}" \
    && rm -rf /tmp/source \
    && useradd --create-home --uid 10001 protocall \
    && install -d -o protocall /home/protocall/.cache /home/protocall/chains
USER 10001
WORKDIR /home/protocall
RUN protocall fetch ${FETCH}
ENTRYPOINT ["protocall"]
CMD ["worker"]
