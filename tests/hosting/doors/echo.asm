; A DOS door that accesses COM1 directly. It prints a line on the DOS screen, sends a greeting, and
; echoes each key in brackets. On q or carrier loss it creates SAVED.TXT and exits.
        org     100h
        mov     dx, console_text
        mov     ah, 9
        int     21h
        mov     dx, 3FBh                ; 115,200 baud and 8 bits
        mov     al, 80h
        out     dx, al
        mov     dx, 3F8h
        mov     al, 1
        out     dx, al
        mov     dx, 3FBh
        mov     al, 3
        out     dx, al
        mov     si, greeting
send_greeting:
        lodsb
        call    send_byte
        cmp     si, greeting_end
        jb      send_greeting
poll_port:
        mov     dx, 3FEh
        in      al, dx
        test    al, 80h
        jz      save_and_exit
        mov     dx, 3FDh
        in      al, dx
        test    al, 1
        jz      poll_port
        mov     dx, 3F8h
        in      al, dx
        cmp     al, "q"
        je      save_and_exit
        push    ax
        mov     al, "["
        call    send_byte
        pop     ax
        call    send_byte
        mov     al, "]"
        call    send_byte
        jmp     poll_port
save_and_exit:
        mov     dx, save_file_name
        xor     cx, cx
        mov     ah, 3Ch
        int     21h
        ret

send_byte:
        mov     ah, al
        mov     dx, 3FDh
.wait:  in      al, dx
        test    al, 20h
        jz      .wait
        mov     al, ah
        mov     dx, 3F8h
        out     dx, al
        ret

console_text:
        db      "Only the sysop sees this.", 13, 10, "$"
save_file_name:
        db      "SAVED.TXT", 0
greeting:
        db      "DOS door ", 3, 0B2h, 13, 10
greeting_end:
