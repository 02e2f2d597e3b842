"""Requests to Docker that its SDK has no method or no option for."""

import docker
import docker.errors
import requests


def get(client: docker.DockerClient, path: str, *, stream: bool = False, **query: str) -> requests.Response:
    api = client.api
    response = api.get(f"{api.base_url}/v{api.api_version}/{path}", params=query, stream=stream, timeout=api.timeout)
    try:
        response.raise_for_status()
    except requests.HTTPError as error:
        docker.errors.create_api_error_from_http_exception(error)
    return response
