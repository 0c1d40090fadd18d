use std::process::Command;

use super::*;

#[tokio::test]
async fn modules_become_the_host_section() {
    let imported = import(
        "#cloud-config
packages: [curl, [jq, 1.7], 'https://me:SECRET@example.org/a.deb']
timezone: Europe/Oslo
fs_setup: [{device: /dev/vdb, filesystem: xfs, label: data}]
mounts:
  - [LABEL=data, /srv, auto, 'defaults,noatime']
  - ['nas:/a', /mnt, nfs]
users:
  - default, guest
  - {name: ops, groups: adm, sudo: 'ALL=(ALL) NOPASSWD:ALL', plain_text_passwd: SECRET}
write_files:
  - {path: /etc/a, encoding: b64, content: '/wA=', permissions: '0750', owner: 'ops:adm'}
  - {path: /etc/b, content: '{{ one }} '}
  - {path: /etc/b, content: two, append: true}
  - {path: /etc/c, encoding: b64, content: SECRET...}
  - {path: /var/lib/rancher/k3s/server/token, content: SECRET}
chpasswd: {list: 'root:SECRET'}
ntp: {enabled: true}
",
    )
    .await;
    let host = json!({
        "packages": ["curl", "jq"],
        "volumes": [{"device": "/dev/vdb", "format": "xfs", "label": "data", "mount": "/srv", "options": ["noatime"]}],
        "groups": ["adm"],
        "users": [{"name": "guest"}, {"name": "ops", "groups": ["adm"], "sudo": true}],
        "files": [
            {"path": "/etc/a", "content": "/wA=\n", "encoding": "base64", "mode": "0750", "owner": "ops", "group": "adm"},
            {"path": "/etc/b", "content": "{{ one }} two"},
        ],
        "links": [{"path": "/etc/localtime", "target": "/usr/share/zoneinfo/Europe/Oslo"}],
    });
    assert_eq!(imported.spec["host"], host);
    let left_out = [
        "packages[2]",
        "mounts[1]",
        "users[0]",
        "users[1].plain_text_passwd",
        "write_files[3] /etc/c",
        "write_files[4] /var/lib/rancher/k3s/server/token",
        "chpasswd",
        "ntp",
    ];
    assert_eq!(imported.noted("left out"), left_out);
}

#[tokio::test]
async fn the_installer_gives_its_settings_and_is_never_run() {
    let installer = "curl -sfL https://get.k3s.io | INSTALL_K3S_VERSION=v1.33.4+k3s1 K3S_TOKEN=SECRET \
                     sh -s - server --cluster-init --disable traefik --tls-san $(hostname -f)";
    let in_a_file = format!("write_files: [{{path: /opt/up.sh, content: '{installer}'}}]\n");
    for (files, command) in [("", installer), (&in_a_file, "bash /opt/up.sh")] {
        let imported =
            import(&format!("#cloud-config\n{files}runcmd:\n- first\n- {command}\n- last\n")).await;
        assert_eq!(imported.spec["version"], "v1.33.4+k3s1");
        assert_eq!(imported.seats(), json!({"controller+worker": 1}));
        assert_eq!(imported.spec["config"], json!({"disable": "traefik"}));
        for gone in ["get.k3s.io", "up.sh", SECRET] {
            assert!(!imported.text.contains(gone), "{}", imported.text);
        }
        assert_says(imported.spec["host"]["run"][0].as_str().unwrap(), "\nfirst\nexit 0");
        assert_says(imported.spec["host"]["hooks"]["apply"]["after"][0].as_str().unwrap(), "\nlast\n");
        assert_says(&imported.stderr, "--tls-san: a shell worked this out");
    }
}

#[tokio::test]
async fn a_file_that_installs_either_role_is_the_servers() {
    let (server, agent) = ("  k3s server --cluster-init\n", "  k3s agent --token SECRET\n");
    let imported = import(&format!("runcmd:\n- |\n  if first; then\n{server}  else\n{agent}  fi\n")).await;
    assert_eq!(imported.seats(), json!({"controller+worker": 1}));
    let imported = import(&format!("runcmd:\n- |\n{agent}")).await;
    assert_eq!(imported.seats(), json!({"controller+worker": 1, "worker": 1}));
}

#[tokio::test]
async fn runcmd_goes_on_after_a_failure_and_does_not_repeat() {
    let imported = import(
        r#"#cloud-config
runcmd:
  - mkdir in && cd in
  - "false"
  - [sh, -c, 'echo "$0" >../log', "it's $one word"]
  - curl -sfL https://get.k3s.io | sh -
  - echo after >>log
"#,
    )
    .await;
    let (folder, host) = (tempfile::tempdir().unwrap(), &imported.spec["host"]);
    for script in [&host["run"][0], &host["hooks"]["apply"]["after"][0], &host["hooks"]["apply"]["after"][0]]
    {
        let script = script.as_str().unwrap().replace("/var/lib/muster/run/", "./");
        assert!(!script.contains("curl"), "{script}");
        assert!(Command::new("sh").args(["-ec", &script]).current_dir(&folder).status().unwrap().success());
    }
    assert_eq!(fs::read_to_string(folder.path().join("log")).unwrap(), "it's $one word\nafter\n");
}

#[tokio::test]
async fn what_would_reboot_without_end_or_cut_a_disk_is_left_out() {
    let imported = import(
        "#cloud-config
bootcmd:
  - [cloud-init-per, once, a, sgdisk, -d, '1', /dev/sda]
  - partx -u /dev/sda
write_files:
  - {path: /opt/finish.sh, content: 'sync; reboot'}
runcmd:
  - chmod +x /opt/finish.sh
  - /opt/finish.sh
  - |
    echo kept
    shutdown -r now
",
    )
    .await;
    let host = &imported.spec["host"];
    assert_eq!(host["hooks"], Value::Null);
    assert_says(host["run"][0].as_str().unwrap(), "\nchmod +x /opt/finish.sh\necho kept\nexit 0\n");
    assert_eq!(imported.noted("left out"), ["bootcmd", "runcmd[*]"]);
}
