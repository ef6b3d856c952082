# The functions of jsv_script_interface(3), for any POSIX shell.
# A verifier defines jsv_on_start and jsv_on_verify, sources this file and calls jsv_main.
# Names are checked before they reach eval, and values never reach it.

_jsv_say() { printf '%s\n' "$*"; }

# Each table, param or env, keeps NAME's value in jsv_TABLE_NAME and its names in _jsv_TABLE_names.
_jsv_valid() { case $1 in '' | *[!A-Za-z0-9_]*) return 1 ;; esac; }
_jsv_has() { _jsv_valid "$2" && eval "[ -n \"\${jsv_$1_$2+set}\" ]"; }
_jsv_is() { if _jsv_has "$1" "$2"; then echo true; else echo false; fi; }
_jsv_get() { if _jsv_has "$1" "$2"; then eval "_jsv_say \"\$jsv_$1_$2\""; else echo; fi; }
_jsv_drop() { ! _jsv_valid "$2" || unset "jsv_$1_$2"; }
_jsv_put() {
  _jsv_valid "$2" || return 0
  _jsv_has "$1" "$2" || eval "_jsv_$1_names=\"\${_jsv_$1_names-} $2\""
  eval "jsv_$1_$2=\$3"
}
_jsv_each() { eval "for _jsv_name in \${_jsv_$1_names-}; do $2 $1 \"\$_jsv_name\"; done"; }
_jsv_show() { ! _jsv_has "$1" "$2" || jsv_log_info "got $1 $2=$(_jsv_get "$1" "$2")"; }

jsv_is_param() { _jsv_is param "$1"; }
jsv_get_param() { _jsv_get param "$1"; }
jsv_set_param() { _jsv_put param "$1" "${2-}"; _jsv_say PARAM "$1" "${2-}"; }
jsv_del_param() { _jsv_drop param "$1"; _jsv_say PARAM "$1"; }
jsv_show_params() { _jsv_each param _jsv_show; }
jsv_clear_params() { _jsv_each param _jsv_drop; _jsv_param_names=; }

jsv_is_env() { _jsv_is env "$1"; }
jsv_get_env() { _jsv_get env "$1"; }
jsv_add_env() { _jsv_put env "$1" "${2-}"; _jsv_say ENV ADD "$1" "${2-}"; }
jsv_mod_env() { _jsv_put env "$1" "${2-}"; _jsv_say ENV MOD "$1" "${2-}"; }
jsv_del_env() { _jsv_drop env "$1"; _jsv_say ENV DEL "$1"; }
jsv_show_envs() { _jsv_each env _jsv_show; }
jsv_clear_envs() { _jsv_each env _jsv_drop; _jsv_env_names=; }
jsv_send_env() { _jsv_say SEND ENV; }

# Sorts the entries of list $1 into _jsv_entry, the one called $2, and _jsv_others.
_jsv_split() {
  _jsv_rest=$(jsv_get_param "$1"), _jsv_entry='' _jsv_others=''
  while [ -n "$_jsv_rest" ]; do
    _jsv_item=${_jsv_rest%%,*} _jsv_rest=${_jsv_rest#*,}
    case $_jsv_item in
      '') ;;
      "$2" | "$2"=*) _jsv_entry=$_jsv_item ;;
      *) _jsv_others=${_jsv_others:+$_jsv_others,}$_jsv_item ;;
    esac
  done
}
jsv_sub_is_param() { _jsv_split "$1" "$2"; if [ -n "$_jsv_entry" ]; then echo true; else echo false; fi; }
jsv_sub_get_param() { _jsv_split "$1" "$2"; case $_jsv_entry in *=*) _jsv_say "${_jsv_entry#*=}" ;; *) echo ;; esac; }
jsv_sub_add_param() { _jsv_split "$1" "$2"; jsv_set_param "$1" "${_jsv_others:+$_jsv_others,}$2${3:+=$3}"; }
jsv_sub_del_param() { _jsv_split "$1" "$2"; jsv_set_param "$1" "$_jsv_others"; }

jsv_log_info() { _jsv_say LOG INFO "$*"; }
jsv_log_warning() { _jsv_say LOG WARNING "$*"; }
jsv_log_error() { _jsv_say LOG ERROR "$*"; }

# Only a job's first result counts.
_jsv_result() { [ -z "${_jsv_open-}" ] || _jsv_say RESULT STATE "$*"; _jsv_open=; }
jsv_accept() { _jsv_result ACCEPT "$*"; }
jsv_correct() { _jsv_result CORRECT "$*"; }
jsv_reject() { _jsv_result REJECT "$*"; }
jsv_reject_wait() { _jsv_result REJECT_WAIT "$*"; }

jsv_main() {
  while read -r _jsv_command _jsv_key _jsv_value; do
    case $_jsv_command in
      START) jsv_on_start; _jsv_say STARTED ;;
      PARAM) _jsv_put param "$_jsv_key" "$_jsv_value" ;;
      ENV) _jsv_key=${_jsv_value%% *} _jsv_value=${_jsv_value#"$_jsv_key"}; _jsv_put env "$_jsv_key" "${_jsv_value# }" ;;
      BEGIN)
        _jsv_open=yes
        jsv_on_verify </dev/null
        [ -z "$_jsv_open" ] || _jsv_say ERROR jsv_on_verify gave no result
        jsv_clear_params
        jsv_clear_envs
        ;;
      QUIT) return ;;
    esac
  done
}
