# `make deb` and `make rpm`. Each builds from a copy of the sources, and writes only to dist/.

package_version := $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' qdaemon/__init__.py)
package := qdaemon-$(package_version)
package_sources := LICENSE README.md pyproject.toml debian docs packaging qdaemon units

# What tells this build from earlier ones of the same release.
note_snapshot = snapshot=$$(packaging/snapshot $(package_sources))

# Leaves the sources in $work/$(package).tar.gz. PATH has the system's Python, not a virtualenv's.
pack_sources = mkdir -p dist; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	export PATH=/usr/sbin:/usr/bin; \
	tar --create --gzip --file "$$work/$(package).tar.gz" --exclude=__pycache__ \
	    --owner=0 --group=0 --transform 's,^,$(package)/,S' $(package_sources)

# Fedora's macros where they exist; otherwise stand-ins, and no check against an empty rpm database.
rpm_options = $(if $(wildcard /usr/lib/rpm/macros.d/macros.pyproject),, \
	--nodeps --load packaging/rpm/debian.macros)

.PHONY: deb rpm

# Each replaces its earlier builds, so that a wildcard in dist/ finds one package.
deb:
	set -e; $(note_snapshot); $(pack_sources); \
	tar --extract --file "$$work/$(package).tar.gz" --directory "$$work"; \
	sed -i -e "1s/)/+$$snapshot)/" -e "0,/^ -- /s/>  .*/>  $$(date -R)/" \
	    "$$work/$(package)/debian/changelog"; \
	(cd "$$work/$(package)" && dpkg-buildpackage --no-sign); \
	rm -f dist/qdaemon_*; cp "$$work"/qdaemon_* dist/

rpm:
	set -e; $(note_snapshot); $(pack_sources); \
	sed "/^Release:/s/%/.$$snapshot%/" packaging/rpm/qdaemon.spec > "$$work/qdaemon.spec"; \
	cp units/qdaemon.sysusers "$$work"; \
	rpmbuild -ba $(rpm_options) --define "_topdir $$work" --define "_sourcedir $$work" \
	    "$$work/qdaemon.spec"; \
	rm -f dist/qdaemon-*.rpm; cp "$$work"/RPMS/noarch/*.rpm "$$work"/SRPMS/*.rpm dist/
