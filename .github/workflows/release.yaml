# Publishes the images, the chart and the Python packages when a tag such as v0.2.0 is pushed.
# CONTRIBUTING.md lists the variable and the secrets that it reads.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

env:
  IMAGE_PREFIX: ${{ vars.IMAGE_PREFIX }}

defaults:
  run:
    shell: bash

jobs:
  names:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      images: ${{ steps.names.outputs.images }}
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag, the package and the chart agree
        id: names
        run: |
          : "${IMAGE_PREFIX:?set this variable of the repository to REGISTRY/PATH}"
          version=${GITHUB_REF_NAME#v}
          package=$(sed -n 's/^__version__ = "\(.*\)"/\1/p' fissile/__init__.py)
          chart=$(yq '.version + " " + .appVersion' deploy/charts/fissile/Chart.yaml)
          if [[ "$package $chart" != "$version $version $version" ]]; then
            echo "::error::The tag says $version, fissile/__init__.py $package and Chart.yaml $chart."
            exit 1
          fi
          # In this order `fissile` comes before `standalone`, which is built on it.
          images=$(basename --suffix .Containerfile deploy/images/*.Containerfile | xargs)
          printf '%s\n' "version=$version" "images=$images" >> "$GITHUB_OUTPUT"

  build:
    needs: names
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      IMAGES: ${{ needs.names.outputs.images }}
      TAG: ${{ needs.names.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Build the images
        run: make images
      - name: Deploy an app to the standalone image
        run: |
          make .venv/dev.installed
          .venv/bin/python - <<'PYTHON'
          import os
          from fissile.testing.container import FissileContainer

          with FissileContainer("{IMAGE_PREFIX}/standalone:{TAG}".format_map(os.environ)) as server:
              server.client().deploy("examples/saga/shop.py")
          PYTHON
      - name: Push the images under this architecture's tag
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login "${IMAGE_PREFIX%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_PASSWORD"
          for image in $IMAGES; do docker push "$IMAGE_PREFIX/$image:$TAG"; done

  publish:
    needs: [names, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      IMAGES: ${{ needs.names.outputs.images }}
      VERSION: ${{ needs.names.outputs.version }}
      GH_TOKEN: ${{ github.token }}
      REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}
      REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Build the source distribution, and a wheel for any platform
        env:
          FISSILE_COMPILED: "false"
        run: |
          make .venv/dev.installed
          .venv/bin/python -m build --no-isolation
      - name: Give both architectures one tag
        run: |
          docker login "${IMAGE_PREFIX%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_PASSWORD"
          for image in $IMAGES; do
            name=$IMAGE_PREFIX/$image:$VERSION
            docker buildx imagetools create --tag "$name" "$name-amd64" "$name-arm64"
          done
      - name: Push the chart, which names those images
        run: |
          yq --inplace '.images.prefix = strenv(IMAGE_PREFIX)' deploy/charts/fissile/values.yaml
          helm package deploy/charts/fissile --destination dist
          helm registry login "${IMAGE_PREFIX%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_PASSWORD"
          helm push "dist/fissile-$VERSION.tgz" "oci://$IMAGE_PREFIX/charts"
      - name: Make the release, with the chart and the Python packages
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
