Name:           qdaemon
Version:        0.1.0
Release:        1%{?dist}
Summary:        Background jobs as a service that is safe to stop

License:        MIT
# Made from a checkout by "make rpm".
Source0:        %{name}-%{version}.tar.gz
Source1:        %{name}.sysusers

BuildArch:      noarch
BuildRequires:  python3-devel
BuildRequires:  systemd-rpm-macros
# The other libraries are found from the wheel's metadata, where this one is an extra.
Requires:       python3-systemd
Requires:       tzdata
Suggests:       python3-psycopg3
%{?sysusers_requires_compat}

%description
qdaemon runs background jobs, Python functions and commands, on a pool of
threads. A job is on disk before its submission is acknowledged. A stop waits
for running jobs until a deadline and queues again what did not finish, and an
upgrade lets them finish on the old code.

It needs no broker: the journal is SQLite, or PostgreSQL for several hosts.
It logs to journald and serves Prometheus metrics.

%prep
%autosetup

%generate_buildrequires
%pyproject_buildrequires

%build
%pyproject_wheel
PYTHONPATH=. %{python3} packaging/generate.py generated

%install
%pyproject_install
%pyproject_save_files -l qdaemon

install -Dpm 0644 -t %{buildroot}%{_unitdir} units/*.service
install -Dpm 0644 %{SOURCE1} %{buildroot}%{_sysusersdir}/qdaemon.conf
install -Dpm 0644 units/qdaemon.tmpfiles %{buildroot}%{_tmpfilesdir}/qdaemon.conf
install -Dpm 0644 -t %{buildroot}%{_sysconfdir}/qdaemon packaging/qdaemon.toml
install -d %{buildroot}%{_sysconfdir}/qdaemon/conf.d
install -Dpm 0644 -t %{buildroot}%{_datadir}/qdaemon packaging/{instance,qdaemon}.toml
install -Dpm 0755 -t %{buildroot}%{_libexecdir}/qdaemon packaging/upgrade-service
install -Dpm 0644 -t %{buildroot}%{_datadir}/qdaemon/monitoring packaging/monitoring/*
install -Dpm 0644 -t %{buildroot}%{_mandir}/man1 generated/qdaemon.1
install -Dpm 0644 -t %{buildroot}%{bash_completions_dir} generated/qdaemon
install -Dpm 0644 -t %{buildroot}%{fish_completions_dir} generated/qdaemon.fish
install -Dpm 0644 -t %{buildroot}%{zsh_completions_dir} generated/_qdaemon
install -d %{buildroot}%{_sharedstatedir}/qdaemon{,-metrics}
install -Dpm 0644 -t examples packaging/qdaemon.logrotate units/qdaemon.socket

%check
# The rest of the modules need optional libraries.
%pyproject_check_import -t

%pre
%sysusers_create_compat %{SOURCE1}

%post
%systemd_post qdaemon.service

%preun
%systemd_preun qdaemon.service
if [ $1 -eq 0 ] && [ -d /run/systemd/system ]; then
    systemctl stop 'qdaemon@*.service' || :
fi

%postun
%systemd_postun qdaemon.service

%posttrans
# In place of a restart. By now the old version's files are gone.
%{_libexecdir}/qdaemon/upgrade-service || :

%files -f %{pyproject_files}
%doc README.md docs examples
%{_bindir}/qdaemon
%{_libexecdir}/qdaemon/
%{_datadir}/qdaemon/
%{_mandir}/man1/qdaemon.1*
%{_unitdir}/qdaemon.service
%{_unitdir}/qdaemon@.service
%{_sysusersdir}/qdaemon.conf
%{_tmpfilesdir}/qdaemon.conf
%{bash_completions_dir}/qdaemon
%{fish_completions_dir}/qdaemon.fish
%{zsh_completions_dir}/_qdaemon
%dir %{_sysconfdir}/qdaemon
%dir %{_sysconfdir}/qdaemon/conf.d
%config(noreplace) %{_sysconfdir}/qdaemon/qdaemon.toml
%dir %attr(0700,qdaemon,qdaemon) %{_sharedstatedir}/qdaemon
%dir %attr(0755,qdaemon,qdaemon) %{_sharedstatedir}/qdaemon-metrics

%changelog
* Fri Dec 25 2026 The qdaemon authors <authors@qdaemon.invalid> - 0.1.0-1
- First release
